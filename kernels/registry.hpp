// All that the .cu files offer to the CUDA device.
#pragma once

#include "core/device/probe_kernels.hpp"

namespace engine::gpu {

const Registry& registry();

ProbeKernels probe_kernels(const Target& target);

// The architecture whose code the current card will run (80 for sm_80), or 0 when the build has none that suits it.
int architecture_in_use();

}  // namespace engine::gpu
