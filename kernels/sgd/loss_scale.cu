// The two launches that stand either side of the optimizer in fp16.
#include "core/ops/loss_scale.hpp"
#include "kernels/common/threads.cuh"
#include "kernels/layout.hpp"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread looks at one gradient. An overflow anywhere in the backward pass spreads to the weights' gradients below
// it, so those are all that need to be seen. Each warp reports at most once.
// Limit: memory bandwidth.
__global__ void find_overflow(const float* __restrict__ gradients, LossScale* loss_scale, Index count) {
  const Index index = thread_in_grid();
  const int overflows = sum_over_warp(index < count && !std::isfinite(gradients[index]) ? 1 : 0);
  if (overflows > 0 && threadIdx.x % kWarpLanes == 0) atomicAdd(&loss_scale->overflows, overflows);
}

// It cannot be part of the optimizer's launch, all of whose blocks must first have read the old scale.
// Limit: the launch itself.
__global__ void adjust_loss_scale(LossScale* loss_scale) { loss_scale->end_step(); }

void launch_find_overflow(const Call& call) {
  const Index count = nhwc_layout().elements(call.problem.inputs[0]);
  launch(call, find_overflow, one_thread_each(count), call.input(0), call.updated<LossScale>(1), count);
}

void launch_adjust_loss_scale(const Call& call) {
  launch(call, adjust_loss_scale, Grid{.threads = 1}, call.updated<LossScale>(0));
}

}  // namespace

void register_loss_scale(Registry& registry) {
  registry.push_back(
      Implementation{.op = "find_overflow", .name = "thread_per_weight", .launch = launch_find_overflow});
  registry.push_back(
      Implementation{.op = "adjust_loss_scale", .name = "one_thread", .launch = launch_adjust_loss_scale});
}

}  // namespace engine::gpu
