// The problem that the reduction ladder solves: each channel's sum and sum of squares, over all the pixels of a batch.
#pragma once

#include "kernels/norm/channel_sums.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {

// E[x^2] - E[x]^2 loses its digits when the mean is large beside the deviation. The variance of x - pivot is the same,
// and loses none if the pivot is near the mean. The mean of a few pixels from all over the batch is near enough.
template <class T>
__device__ __forceinline__ Quad<float> pivot_of(const T* x, const PixelRows& rows, int channel) {
  constexpr int kSamples = 8;
  const int spacing = (rows.pixels - 1) / (kSamples - 1);
  Quad<float> sum = {};
#pragma unroll
  for (int sample = 0; sample < kSamples; ++sample) sum = sum + load(x + rows.offset(sample * spacing, channel));
  return sum * four_of(1.0F / kSamples);
}

// For the lower rungs, where no sum is split among blocks.
inline ChannelSums unsplit_moments(const Call& call) {
  ChannelSums moments(call.problem, *call.target, call.workspace);
  moments.splits = 1;
  return moments;
}

// The kernel of the top two rungs.
void launch_sum_moments(const Call& call, const ChannelSums& moments);

// The rest of batch norm, which is the same on every rung.
void launch_finish_and_normalise(const Call& call, const ChannelSums& moments);

inline void register_reduction_rung(Registry& registry, std::string_view name, void (*launcher)(const Call&)) {
  registry.push_back(Implementation{
      .op = "batch_norm", .name = name, .launch = launcher, .workspace_bytes = ChannelSums::workspace_bytes});
}

}  // namespace engine::gpu
