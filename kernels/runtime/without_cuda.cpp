// Takes the place of the files that call the CUDA runtime, in a build with no CUDA Toolkit.
#include "core/error.hpp"
#include "kernels/devices.hpp"
#include "kernels/inventory.hpp"
#include "kernels/probe/probe_kernels.hpp"
#include "kernels/runtime/diagnosis.hpp"
#include "kernels/runtime/nccl_exchange.hpp"
#include "kernels/runtime/profiling.hpp"

namespace engine {

std::unique_ptr<Device> make_gpu(int index) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): with no runtime there is always a reason.
  throw Unavailable(gpu::diagnose({.runtime_version = 0}, index).value());
}

GpuInventory list_gpus() { return {.why_none = "this program was built without CUDA"}; }

ProbeKernels gpu::probe_kernels(const Target& /*target*/) { throw Unavailable(list_gpus().why_none); }

std::function<std::vector<double>()> gpu::record_with_stamps(Device& /*device*/,
                                                             std::span<const LaunchList> /*stretches*/) {
  throw Unavailable(list_gpus().why_none);
}

std::unique_ptr<Exchange> gpu::make_nccl_exchange(Team& /*team*/, Device& /*device*/) {
  throw Unavailable(list_gpus().why_none);
}

void gpu::run_for_profiler(Device& /*device*/, const LaunchList& /*launches*/) {
  throw Unavailable(list_gpus().why_none);
}

}  // namespace engine
