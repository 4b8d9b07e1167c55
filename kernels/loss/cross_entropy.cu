// Softmax cross-entropy and its gradient.
//
// Each warp takes one image. Its lanes share the classes, and combine their results with shuffles.
// Limit: the launch itself.
#include <cmath>
#include <cstdint>

#include "core/ops/loss.hpp"
#include "core/ops/loss_scale.hpp"
#include "kernels/common/divisor.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/layout.hpp"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Every exponential is taken relative to the largest logit, so none can overflow.
struct Softmax {
  float largest = -INFINITY;
  int prediction = 0;  // the first class with that logit
  float total = 0;
};

template <class T>
__device__ Softmax warp_softmax(const T* logits, int classes, int lane) {
  Softmax softmax;
  const auto consider = [&softmax](float logit, int label) {
    if (logit > softmax.largest || (logit == softmax.largest && label < softmax.prediction)) softmax = {logit, label};
  };
  for (int label = lane; label < classes; label += kWarpLanes) consider(logits[label], label);
  for (int distance = kWarpLanes / 2; distance > 0; distance /= 2) {
    const float logit = __shfl_xor_sync(kWholeWarp, softmax.largest, distance);
    consider(logit, __shfl_xor_sync(kWholeWarp, softmax.prediction, distance));
  }
  for (int label = lane; label < classes; label += kWarpLanes) {
    softmax.total += expf(static_cast<float>(logits[label]) - softmax.largest);
  }
  softmax.total = sum_over_warp(softmax.total);
  return softmax;
}

// The probability that a class ought to be given.
constexpr float target(bool is_label, int classes, float smoothing) {
  return (is_label ? 1 - smoothing : 0) + smoothing / static_cast<float>(classes);
}

template <class T>
__global__ void cross_entropy(const T* logits, const std::int32_t* labels, float* losses, std::int32_t* predictions,
                              Index images, int classes, float smoothing) {
  const Index image = thread_in_grid() / kWarpLanes;
  const int lane = threadIdx.x % kWarpLanes;
  if (image >= images) return;
  const T* row = logits + image * padded_channels(classes);
  const Softmax softmax = warp_softmax(row, classes, lane);
  // How far the logits fall short of the largest, weighted by the target.
  float shortfall = 0;
  for (int label = lane; label < classes; label += kWarpLanes) {
    const float weight = target(label == labels[image], classes, smoothing);
    if (weight > 0) shortfall += weight * (softmax.largest - static_cast<float>(row[label]));
  }
  shortfall = sum_over_warp(shortfall);
  if (lane == 0) {
    losses[image] = logf(softmax.total) + shortfall;
    predictions[image] = softmax.prediction;
  }
}

template <class T>
__global__ void cross_entropy_grad(const T* logits, const std::int32_t* labels, const LossScale* loss_scale,
                                   T* gradients, Index images, int classes, float smoothing, float weight) {
  const Index image = thread_in_grid() / kWarpLanes;
  const int lane = threadIdx.x % kWarpLanes;
  if (image >= images) return;
  const Index row = image * padded_channels(classes);
  const Softmax softmax = warp_softmax(logits + row, classes, lane);
  const float scale = loss_scale == nullptr ? weight : weight * loss_scale->scale;
  for (int label = lane; label < padded_channels(classes); label += kWarpLanes) {
    const float probability = expf(static_cast<float>(logits[row + label]) - softmax.largest) / softmax.total;
    const float error = probability - target(label == labels[image], classes, smoothing);
    gradients[row + label] = static_cast<T>(label < classes ? error / static_cast<float>(images) * scale : 0);
  }
}

template <class T>
void launch_cross_entropy(const Call& call) {
  const Shape& logits = call.problem.inputs[0].shape;
  launch(call, cross_entropy<T>, one_thread_each(logits.n * kWarpLanes), call.input<T>(0), call.input<std::int32_t>(1),
         call.output<float>(0), call.output<std::int32_t>(1), logits.n, checked_count(logits.c),
         call.problem.as<LossOp>().smoothing);
}

template <class T>
void launch_cross_entropy_grad(const Call& call) {
  const Shape& logits = call.problem.inputs[0].shape;
  launch(call, cross_entropy_grad<T>, one_thread_each(logits.n * kWarpLanes), call.input<T>(0),
         call.input<std::int32_t>(1), call.input<LossScale>(2), call.output<T>(0), logits.n, checked_count(logits.c),
         call.problem.as<LossOp>().smoothing, call.problem.as<CrossEntropyGrad>().weight);
}

}  // namespace

void register_cross_entropy(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(
        Implementation{.op = "cross_entropy", .name = "warp_per_image", .launch = launch_cross_entropy<T>});
    registry.push_back(
        Implementation{.op = "cross_entropy_grad", .name = "warp_per_image", .launch = launch_cross_entropy_grad<T>});
  });
}

}  // namespace engine::gpu
