// The order in which a convolution visits the taps and channels that make up one output.
//
// With few channels it is the filter's own: tap by tap. With many, a tap's channels would flush the cache before the
// next tap came back for the same pixels. So the channels go in chunks of one cache line, all taps for each chunk.
#pragma once

#include "core/ops/window.hpp"
#include "kernels/common/divisor.cuh"
#include "kernels/layout.hpp"

namespace engine::gpu {

struct Term {
  int tap;
  int y;  // the tap's place in the window
  int x;
  int channel;
  bool present;  // the last chunk may be short
};

class TapOrder {
 public:
  TapOrder(const Window& window, Index channels) : TapOrder(window.kernel, window.kernel, channels) {}

  TapOrder(int rows, int columns, Index channels)
      : channels_(checked_count(padded_channels(channels))),
        chunk_(channels_ >= 4 * kChunk && rows * columns > 1 ? kChunk : channels_),
        taps_(Index{rows} * columns),
        columns_(columns),
        size_(checked_count(round_up(channels_, chunk_.value()) * taps_.value())) {}

  constexpr int size() const { return size_; }
  constexpr int taps() const { return taps_.value(); }
  constexpr int channels() const { return channels_; }

  __device__ __forceinline__ Term operator[](int index) const {
    const auto [run, channel_in_chunk] = chunk_.divide(index);
    const auto [chunk, tap] = taps_.divide(run);
    const auto [y, x] = columns_.divide(tap);
    const int channel = chunk * chunk_.value() + channel_in_chunk;
    return {tap, y, x, channel, channel < channels_};
  }

 private:
  static constexpr int kChunk = 32;

  int channels_;
  Divisor chunk_;
  Divisor taps_;
  Divisor columns_;
  int size_;
};

}  // namespace engine::gpu
