// Each pass of batch norm needs two sums over all the pixels of each channel. Many blocks sum a share each, and a
// second kernel adds their shares. Atomic adds would save that launch, but their order would change from run to run.
#pragma once

#include "kernels/common/band.cuh"

namespace engine::gpu {

struct ChannelSums {
  float* shares;  // [split][which of the two][channel]
  int splits;
  PixelRows rows;

  ChannelSums(const Problem& problem, const Target& target, void* workspace)
      : shares(static_cast<float*>(workspace)), rows(problem.inputs[0].shape) {
    splits = band_splits(rows.channels, rows.pixels, target);
  }

  static Index workspace_bytes(const Problem& problem, const Target& target) {
    const ChannelSums sums(problem, target, nullptr);
    return sums.rows.offset(2 * sums.splits, 0) * Index{sizeof(float)};
  }

  Grid share_grid() const { return band_grid<2>(rows.channels, splits); }
  Grid total_grid() const { return band_grid<2>(rows.channels, 1); }

  // Every thread of the first kernel calls this.
  __device__ __forceinline__ void store_share(const Quad<float> (&sums)[2]) const {
    const auto total = sum_over_rows(sums);
    if (band_row() < 2 && band_channel() < rows.pitch)
      store(shares + rows.offset(2 * blockIdx.y + band_row(), band_channel()), total(band_row()));
  }

  // Every thread of the second calls this. One thread for each quad goes on to call finish(first sum, second sum).
  template <class Finish>
  __device__ __forceinline__ void add_shares(Finish finish) const {
    const bool inside = band_channel() < rows.pitch;
    Quad<float> sums[2] = {};
    if (inside) {
#pragma unroll 4
      for (int split = band_row(); split < splits; split += kBandRows) {
        sums[0] = sums[0] + load(shares + rows.offset(2 * split, band_channel()));
        sums[1] = sums[1] + load(shares + rows.offset(2 * split + 1, band_channel()));
      }
    }
    const auto total = sum_over_rows(sums);
    if (inside && band_row() == 0) finish(total(0), total(1));
  }
};

}  // namespace engine::gpu
