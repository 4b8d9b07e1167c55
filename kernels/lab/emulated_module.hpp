// Runs a student's compiled host code on the emulator, and serves the calls in host_calls.hpp while it does.
#pragma once

#include <map>
#include <stdexcept>

#include "core/device/device.hpp"
#include "kernels/counts.hpp"
#include "kernels/emulator/stream.hpp"
#include "kernels/lab/entry.hpp"

namespace engine::lab {

// The card would not start this kernel.
struct LaunchRefused : std::runtime_error {
  CodeAddress code;

  LaunchRefused(const std::string& reason, CodeAddress launch) : std::runtime_error(reason), code(launch) {}
};

// It must not outlive the device that it has run on.
struct EmulatedModule {
  Entry* entry = nullptr;
  bool is_checked = false;
  // Finds the __shared__ variables of the calling host thread.
  std::function<std::vector<emulator::SharedVariable>()> find_shared_variables;

  // What the student's code has asked for, and keeps from one call to the next.
  std::map<const void*, Buffer> allocations;
  std::size_t allowed_dynamic_shared_bytes = 0;

  // Puts a call of the entry on the emulator's stream. When its turn comes, it may throw KernelFault or LaunchRefused.
  void enqueue(void* stream, const Arguments& arguments);
};

}  // namespace engine::lab
