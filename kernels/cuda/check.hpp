#pragma once

#include <cuda_runtime_api.h>

namespace engine {
struct EmulatorControls;
}

namespace engine::gpu {

// Null under NVIDIA's runtime. Ours can say far more of a failure than its error code.
inline const EmulatorControls* emulator = nullptr;

// Throws unless a CUDA call succeeded. `action` completes "CUDA failed while ...".
void check(cudaError_t status, const char* action);

// For destructors, which must not throw: prints the failure.
void check_release(cudaError_t status, const char* action) noexcept;

}  // namespace engine::gpu
