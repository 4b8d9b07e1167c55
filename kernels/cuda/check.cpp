#include "kernels/cuda/check.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <exception>

#include "core/error.hpp"
#include "kernels/emulator/emulator.hpp"

namespace engine::gpu {
namespace {

std::atomic<cudaError_t> last_thrown = cudaSuccess;

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error, and the next launch would be blamed for it.
  cudaGetLastError();
  last_thrown = status;
  if (auto fault = emulator == nullptr ? std::nullopt : emulator->take_fault()) {
    if (fault->fault().kind == FaultKind::kUnsupported) throw Unavailable(fault->what());
    throw *std::move(fault);
  }
  const std::string message =
      fmt::format("CUDA failed while {}: {} ({})", action, cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorDevicesUnavailable) throw Unavailable(message);
  if (status == cudaErrorJitCompilerNotFound || status == cudaErrorUnsupportedPtxVersion) {
    throw Unavailable(message +
                      ". The program holds no machine code for this card, and the driver cannot compile its PTX. "
                      "Build it on this machine, in a new folder, with a CUDA Toolkit that knows the card; "
                      "or install a whole driver that is as new as the toolkit.");
  }
  throw std::runtime_error(message);
}

void check_release(cudaError_t status, const char* action) noexcept {
  // After a kernel has faulted every call fails alike, and an exception has already named the cause.
  if (status == cudaSuccess || status == last_thrown || status == cudaErrorCudartUnloading ||
      std::uncaught_exceptions() > 0)
    return;
  std::fprintf(stderr, "warning: CUDA failed while %s: %s\n", action, cudaGetErrorString(status));
}

}  // namespace engine::gpu
