// Batch norm, with the residual add and the ReLU that follow it. Training reads x twice; evaluation, once.
// The first reading, which sums each channel, is in the numbered files.
#include "core/ops/batch_norm.hpp"
#include "kernels/norm/moments.cuh"
#include "kernels/norm/normaliser.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each block turns one band's moments into its statistics, and moves the running ones.
// Limit: the launch itself.
template <class T>
__global__ void finish_statistics(const T* x, const ChannelSums moments, float* means, float* inverse_deviations,
                                  float* running_means, float* running_variances) {
  moments.add_shares([&](Quad<float> sum, Quad<float> sum_of_squares) {
    const Quad<float> pivot = pivot_of(x, moments.rows, band_channel());
    const auto count = static_cast<float>(moments.rows.pixels);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const int channel = band_channel() + i;
      const float shift = sum[i] / count;
      const float difference = sum_of_squares[i] / count - shift * shift;
      const float variance = difference < 0 ? 0 : difference;
      const float mean = pivot[i] + shift;
      means[channel] = mean;
      inverse_deviations[channel] = channel < moments.rows.channels ? rsqrtf(variance + kBatchNormEpsilon) : 0;
      update_running(running_means[channel], running_variances[channel], mean, variance, moments.rows.pixels);
    }
  });
}

// Each thread normalises four channels of a few pixels. In evaluation, `vectors` ends with the running variance.
// Limit: memory bandwidth, which is why the add and the ReLU are done here.
template <class T, bool Training, bool Residual>
__global__ void normalise(const T* __restrict__ x, const T* __restrict__ residual, T* __restrict__ y,
                          const NormVectors vectors, const PixelRows rows, bool relu) {
  if (band_channel() >= rows.pitch) return;
  Normaliser normaliser = vectors.at(band_channel());
  if constexpr (!Training) {
#pragma unroll
    for (float& value : normaliser.inverse_deviation.values) value = rsqrtf(value + kBatchNormEpsilon);
  }
  rows.for_each_turn([&](Index offset) {
    Quad<float> result = normaliser(load(x + offset));
    if (Residual) result = result + load(residual + offset);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) result[i] = relu && result[i] <= 0 ? 0 : result[i];
    store(y + offset, result);
  });
}

template <class T, bool Training>
void launch_normalise(const Call& call, const float* mean, const float* spread) {
  const auto& op = call.problem.as<BatchNorm>();
  const PixelRows rows(call.problem.inputs[0].shape);
  launch(call, op.residual ? normalise<T, Training, true> : normalise<T, Training, false>, streaming_grid(rows),
         call.input<T>(0), call.input<T>(5), call.output<T>(0), NormVectors{call.input(1), call.input(2), mean, spread},
         rows, op.relu);
}

template <class T>
void launch_evaluation(const Call& call) {
  launch_normalise<T, false>(call, call.input(3), call.input(4));
}

}  // namespace

void launch_finish_and_normalise(const Call& call, const ChannelSums& moments) {
  with_storage_of(call.problem, [&]<class T>(T) {
    launch(call, finish_statistics<T>, moments.total_grid(), call.input<T>(0), moments, call.output(1), call.output(2),
           call.updated(3), call.updated(4));
    launch_normalise<T, true>(call, call.output(1), call.output(2));
  });
}

void register_batch_norm_eval(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "batch_norm_eval", .name = "vectorized", .launch = launch_evaluation<T>});
  });
}

}  // namespace engine::gpu
