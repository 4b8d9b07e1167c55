// Runs a launch: its blocks on the host's threads, and each block's warps by turns.
#pragma once

#include <atomic>

#include "kernels/emulator/emulator.hpp"
#include "kernels/emulator/ptx/warp.hpp"

namespace engine::emulator {

// An Exit::kWarpSync has two outputs, and then these inputs.
constexpr int kOfferedOperand = 2;
constexpr int kMembersOperand = 3;

// An Exit::kBarrier counts the threads whose input is true. With this mode, all must wait at the same line.
constexpr std::uint32_t kAlignedBarrier = 1;

// Once it is set, each running kernel fails.
inline std::atomic<bool> is_interrupted = false;

// Throws KernelFault, for the first block that fails.
void run_kernel(const KernelLaunch& launch, const EmulatorOptions& options);

}  // namespace engine::emulator
