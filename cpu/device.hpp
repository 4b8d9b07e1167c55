// The CPU as a device.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/device/device.hpp"
#include "core/device/probe_kernels.hpp"

namespace engine {

// The instruction sets that this processor can run and that this build has kernels for, the fastest first.
std::vector<std::string_view> cpu_instruction_sets();

// With the fastest instruction set, unless the environment variable ENGINE_SIMD names another.
std::unique_ptr<Device> make_cpu(int threads);

// Throws Unavailable if the processor or the build lacks the instruction set.
std::unique_ptr<Device> make_cpu(int threads, std::string_view instruction_set);

// The kernels that measure a CPU device, in its instruction set.
ProbeKernels cpu_probe_kernels(const Backend& backend);

}  // namespace engine
