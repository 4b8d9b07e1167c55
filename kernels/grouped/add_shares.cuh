// The last step of a grouped weight gradient. Each split of the pixels has left its share of every sum.
#pragma once

#include "kernels/common/band.cuh"

namespace engine::gpu {

struct Shares {
  float* data;  // [split][sum]
  int splits;
  int count;  // of sums

  constexpr Index pitch() const { return round_up(count, kQuad); }
  constexpr float* of(int split) const { return data + split * pitch(); }
  constexpr Index floats() const { return splits * pitch(); }
};

// Each block adds the shares of 32 sums, in a fixed order. `stored` counts the output's padding too, if it has any.
// Limit: the latency of L2, where the shares still are.
template <class T>
__global__ void add_shares(const Shares shares, T* output, int stored) {
  const int first = band_channel();
  Quad<float> sum[1] = {};
  if (first < shares.count) {
#pragma unroll 4
    for (int split = band_row(); split < shares.splits; split += kBandRows)
      sum[0] = sum[0] + load(shares.of(split) + first);
  }
  const auto total = sum_over_rows(sum);
  if (band_row() != 0) return;
  const Quad<float> totals = total(0);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (first + i < stored) output[first + i] = static_cast<T>(first + i < shares.count ? totals[i] : 0);
  }
}

template <class T>
void launch_add_shares(const Call& call, const Shares& shares, std::size_t output) {
  launch(call, add_shares<T>, band_grid<1>(shares.count, 1), shares, call.output<T>(output),
         checked_count(nhwc_layout().elements(call.problem.outputs[output])));
}

}  // namespace engine::gpu
