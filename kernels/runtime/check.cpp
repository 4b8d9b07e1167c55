#include "kernels/runtime/check.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "core/error.hpp"

namespace engine::gpu {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error, and the next launch would be blamed for it.
  cudaGetLastError();
  const std::string message =
      fmt::format("CUDA failed while {}: {} ({})", action, cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorDevicesUnavailable) throw Unavailable(message);
  throw std::runtime_error(message);
}

void check_release(cudaError_t status, const char* action) noexcept {
  // After a kernel has faulted every call fails alike, and the exception in flight already names the cause.
  if (status == cudaSuccess || status == cudaErrorCudartUnloading || std::uncaught_exceptions() > 0) return;
  std::fprintf(stderr, "warning: CUDA failed while %s: %s\n", action, cudaGetErrorString(status));
}

}  // namespace engine::gpu
