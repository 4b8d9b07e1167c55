// The optimizer's step, for every parameter of the net in one launch.
#include "core/ops/loss_scale.hpp"
#include "core/ops/progress.hpp"
#include "core/ops/sgd.hpp"
#include "kernels/common/threads.cuh"
#include "kernels/layout.hpp"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread updates one weight. The learning rate is read from memory, because a CUDA graph freezes arguments.
// Limit: memory bandwidth, at three reads and two writes for six operations.
__global__ void sgd(float* __restrict__ weights, float* __restrict__ velocities, const float* __restrict__ gradients,
                    const Progress* __restrict__ progress, const LossScale* __restrict__ loss_scale, SgdRule rule,
                    Index count) {
  const Index index = thread_in_grid();
  if (index >= count) return;
  float gradient = gradients[index];
  if (loss_scale != nullptr) {
    if (loss_scale->overflows != 0) return;
    gradient /= loss_scale->scale;
  }
  rule.apply(weights[index], velocities[index], gradient, progress->learning_rate);
}

void launch_sgd(const Call& call) {
  const Index count = nhwc_layout().elements(call.problem.inputs[0]);
  launch(call, sgd, one_thread_each(count), call.updated(0), call.updated(1), call.input(2), call.input<Progress>(3),
         call.input<LossScale>(4), call.problem.as<Sgd>().rule, count);
}

}  // namespace

void register_sgd(Registry& registry) {
  registry.push_back(Implementation{.op = "sgd", .name = "thread_per_weight", .launch = launch_sgd});
}

}  // namespace engine::gpu
