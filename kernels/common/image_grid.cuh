// Converts between places in an NHWC activation and their coordinates.
#pragma once

#include "kernels/common/divisor.cuh"
#include "kernels/common/quad.cuh"

namespace engine::gpu {

struct Pixel {
  int image;
  int y;
  int x;
};

struct PixelQuad {
  Pixel pixel;
  int channel;  // the first of the four
};

class ImageGrid {
 public:
  explicit ImageGrid(const Shape& shape)
      : pixels_(checked_count(shape.pixels())),
        channels_(checked_count(padded_channels(shape.c))),
        height_(shape.h),
        width_(shape.w) {}

  constexpr int pixels() const { return pixels_; }
  constexpr int channels() const { return channels_; }  // with the padding
  constexpr int height() const { return height_.value(); }
  constexpr int width() const { return width_.value(); }
  constexpr Index elements() const { return Index{pixels_} * channels_; }

  // A negative number is huge when read as unsigned, so one comparison checks both ends.
  constexpr bool contains(int y, int x) const {
    return static_cast<unsigned>(y) < static_cast<unsigned>(height()) &&
           static_cast<unsigned>(x) < static_cast<unsigned>(width());
  }

  // Linear in each coordinate, so it also turns a step between pixels into a step between offsets.
  constexpr Index offset(Pixel pixel, int channel = 0) const {
    return Index{(pixel.image * height() + pixel.y) * width() + pixel.x} * channels_ + channel;
  }

  __device__ __forceinline__ Pixel pixel(int index) const {
    const auto [row, x] = width_.divide(index);
    const auto [image, y] = height_.divide(row);
    return {image, y, x};
  }

  __device__ __forceinline__ PixelQuad quad_at(Index offset) const {
    const Index index = offset / channels_;
    return {pixel(static_cast<int>(index)), static_cast<int>(offset - index * channels_)};
  }

 private:
  int pixels_;
  int channels_;
  Divisor height_;
  Divisor width_;
};

}  // namespace engine::gpu
