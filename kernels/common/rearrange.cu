#include "kernels/common/rearrange.cuh"

#include "kernels/common/threads.cuh"

namespace engine::gpu {
namespace {

// Each thread writes one element of the copy, so the writes coalesce and the reads may not.
// Limit: memory bandwidth, and the divisions.
__global__ void rearrange(const float* original, const Axes order, float* copy, Index elements) {
  const Index element = thread_in_grid();
  if (element >= elements) return;
  Index rest = element;
  Index offset = 0;
  bool in_gap = false;
#pragma unroll
  for (int index = Axes::kCount - 1; index >= 0; --index) {
    const Axis axis = order.axes[index];
    const auto place = static_cast<int>(rest % axis.spread_size());
    rest /= axis.spread_size();
    offset += place / axis.spread * axis.step;
    in_gap = in_gap || place % axis.spread != 0;
  }
  copy[element] = in_gap ? 0 : original[offset];
}

}  // namespace

void launch_rearrange(const Call& call, const float* original, const Axes& order, float* copy) {
  launch(call, rearrange, one_thread_each(order.elements()), original, order, copy, order.elements());
}

}  // namespace engine::gpu
