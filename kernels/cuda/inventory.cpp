#include <cuda_runtime_api.h>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/module.hpp"
#include "kernels/diagnosis.hpp"

namespace engine::gpu {

GpuInventory take_inventory() {
  int driver_version = 0;
  check(cudaDriverGetVersion(&driver_version), "asking for the driver's version");
  GpuInventory inventory{.driver_cuda = driver_version > 0 ? format_version(driver_version) : "",
                         .runtime_cuda = format_version(CUDART_VERSION)};

  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    // The runtime's own words blame an old driver when there is none.
    inventory.why_none = driver_version == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status);
    return inventory;
  }
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, index), "asking for the GPU's properties");
    inventory.gpus.push_back({.index = index,
                              .name = card.name,
                              .compute_capability = card.major * 10 + card.minor,
                              .multiprocessors = card.multiProcessorCount,
                              .memory_bytes = static_cast<Index>(card.totalGlobalMem),
                              .cache_bytes = card.l2CacheSize});
  }
  return inventory;
}

}  // namespace engine::gpu
