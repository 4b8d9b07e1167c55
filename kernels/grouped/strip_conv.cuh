// The three passes of a convolution with tiny groups, a strip at a time. A block takes a band of channels.
//
// `Group` says how the channels of a group mix:
//   kSize                       its inputs, and its outputs
//   kMembers                    how many of those one loaded quad holds
//   source(channel, member)     the quad that holds a member of the group of `channel`
//   spread(quad, member)        that member, for each of a thread's four channels
//   rows_at_once(kernel)        how many rows of the filter's gradient fit in a thread's registers
#pragma once

#include "core/ops/conv.hpp"
#include "kernels/grouped/add_shares.cuh"
#include "kernels/grouped/strip.cuh"

namespace engine::gpu {

// A band's weights in shared memory, with channels innermost, so that a thread reads its four at once.
// The spare quad spreads the writes, which run down a column, over the banks.
template <class Group, int Kernel>
struct BandWeights {
  static constexpr int kPerChannel = Kernel * Kernel * Group::kSize;
  Quad<float> quads[Kernel * Kernel][Group::kSize][kBandQuads + 1];

  // Going backward, each group's inputs and outputs change places.
  template <bool Backward>
  __device__ __forceinline__ void fill(const float* filter, int channels) {
    // Each row of threads takes one output's weights. A warp's four rows write to different banks if their outputs are
    // neighbours or, going backward, in different groups.
    constexpr int kGroups = kBandChannels / Group::kSize;
    static_assert(kBandRows == kBandChannels);
    const int output = Backward ? band_row() % kGroups * Group::kSize + band_row() / kGroups : band_row();
    const int in_filter = blockIdx.x * kBandChannels + output;
    for (int term = band_quad(); term < kPerChannel; term += kBandQuads) {
      const int input = term % Group::kSize;
      const int member = Backward ? output % Group::kSize : input;
      const int channel = Backward ? output - member + input : output;
      quads[term / Group::kSize][member][channel / kQuad][channel % kQuad] =
          in_filter < channels ? filter[Index{in_filter} * kPerChannel + term] : 0;
    }
    __syncthreads();
  }
};

// The forward pass or the input gradient, as `Reach` decides. Each thread computes four channels of a few strips.
// Limit: memory bandwidth. The rows that neighbouring strips share come from L1.
template <class T, class Group, class Reach>
__global__ void __launch_bounds__(kBandThreads, 2)
    strip_conv(const T* __restrict__ source, const float* __restrict__ filter, T* __restrict__ result,
               const ImageGrid source_grid, const Strips strips, int channels) {
  auto& weights = shared_memory<BandWeights<Group, Reach::kKernel>>();
  weights.template fill<Reach::kBackward>(filter, channels);
  const int channel = band_channel();
  if (channel >= channels) return;

  for (int turn = first_turn(); turn < strips.size(); turn += turn_step()) {
    const Pixel strip = strips[turn];
    Quad<float> sums[kStripPixels] = {};
#pragma unroll 1
    for (int row = 0; row < Reach::kKernel; ++row) {
      const Pixel start = Reach::span_start(strip, row);
      if (!source_grid.contains(start.y, 0)) continue;
#pragma unroll
      for (int first = 0; first < Group::kSize; first += Group::kMembers) {
        Quad<float> span[Reach::kSpan];
        load_span(span, source, source_grid, start, Group::source(channel, first));
#pragma unroll
        for (int term = 0; term < Reach::kKernel * Group::kMembers; ++term) {
          const int column = term / Group::kMembers;
          const int member = first + term % Group::kMembers;
          const Quad<float> weight = weights.quads[row * Reach::kKernel + column][member][band_quad()];
#pragma unroll
          for (int pixel = 0; pixel < kStripPixels; ++pixel) {
            const int place = Reach::place(pixel, column);
            if (place != kUnused) sums[pixel] = multiply_add(Group::spread(span[place], member), weight, sums[pixel]);
          }
        }
      }
    }
    T* stored = result + strips.image.offset(strip, channel);
#pragma unroll
    for (int pixel = 0; pixel < kStripPixels; ++pixel) {
      if (strip.x + pixel < strips.image.width()) store(stored + pixel * strips.image.channels(), sums[pixel]);
    }
  }
}

// The weights of one channel whose gradients a thread sums: whole rows of the filter, which blockIdx.z picks.
template <class Group>
constexpr int sums_at_once(int kernel) {
  return Group::rows_at_once(kernel) * kernel * Group::kSize;
}

// Each thread sums those for four output channels, over its share of the strips. The block then adds its threads' sums.
// Limit: memory bandwidth, and that of L2 where the filter's rows go to different blocks, which each read dy and x.
template <class T, class Group, class Reach>
__global__ void __launch_bounds__(kBandThreads)
    strip_weight_grad(const T* __restrict__ dy, const T* __restrict__ x, const Shares shares, const ImageGrid input,
                      const Strips strips, int channels) {
  constexpr int kKernel = Reach::kKernel;
  constexpr int kRows = Group::rows_at_once(kKernel);
  constexpr int kSums = sums_at_once<Group>(kKernel);
  static_assert(kKernel % kRows == 0 && kSums <= kBandRows);
  const int channel = band_channel();
  Quad<float> sums[kSums] = {};

  for (int turn = first_turn(); channel < channels && turn < strips.size(); turn += turn_step()) {
    const Pixel strip = strips[turn];
    Quad<float> gradients[kStripPixels];
    load_span(gradients, dy, strips.image, strip, channel);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Pixel start = Reach::span_start(strip, blockIdx.z * kRows + row);
#pragma unroll
      for (int first = 0; first < Group::kSize; first += Group::kMembers) {
        Quad<float> span[Reach::kSpan];
        load_span(span, x, input, start, Group::source(channel, first));
#pragma unroll
        for (int term = 0; term < kKernel * Group::kMembers; ++term) {
          const int column = term / Group::kMembers;
          const int member = first + term % Group::kMembers;
          Quad<float>& sum = sums[(row * kKernel + column) * Group::kSize + member];
#pragma unroll
          for (int pixel = 0; pixel < kStripPixels; ++pixel)
            sum = multiply_add(Group::spread(span[Reach::place(pixel, column)], member), gradients[pixel], sum);
        }
      }
    }
  }

  const auto total = sum_over_rows(sums);
  if (band_row() >= kSums) return;
  const Quad<float> totals = total(band_row());
  float* share = shares.of(blockIdx.y) + blockIdx.z * kSums + band_row();
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (channel + i < channels) share[Index{channel + i} * (kKernel * kKernel * Group::kSize)] = totals[i];
  }
}

}  // namespace engine::gpu
