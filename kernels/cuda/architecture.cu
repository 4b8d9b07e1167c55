#include "kernels/cuda/check.hpp"
#include "kernels/registry.hpp"

namespace engine::gpu {

// Never launched. It is compiled for the same architectures as every other kernel.
__global__ void architecture_marker() {}

int architecture_in_use() {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, architecture_marker);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    cudaGetLastError();
    return 0;
  }
  check(status, "loading the kernels");
  return attributes.ptxVersion;
}

}  // namespace engine::gpu
