// A convolution with tiny groups has too little depth for a matrix product, so its kernels slide the window directly.
// A thread takes a strip: four neighbouring pixels of a row. Their windows overlap, so for each row of the filter it
// loads one span of pixels, and uses each several times.
#pragma once

#include "kernels/common/image_grid.cuh"

namespace engine::gpu {

constexpr int kStripPixels = 4;

struct Strips {
  ImageGrid image;
  ImageGrid strips;  // the same, with a strip where that has a pixel

  explicit Strips(const Shape& shape)
      : image(shape), strips({shape.n, shape.c, shape.h, ceil_div(shape.w, kStripPixels)}) {}

  constexpr int size() const { return strips.pixels(); }

  // A strip's first pixel.
  __device__ __forceinline__ Pixel operator[](int index) const {
    const Pixel strip = strips.pixel(index);
    return {strip.image, strip.y, strip.x * kStripPixels};
  }
};

// Four channels of the pixels from `first` on, with zeros beyond the image's edges.
template <class T, int Pixels>
__device__ __forceinline__ void load_span(Quad<float> (&span)[Pixels], const T* data, const ImageGrid& grid,
                                          Pixel first, int channel) {
  const T* start = data + grid.offset(first, channel);
#pragma unroll
  for (int i = 0; i < Pixels; ++i)
    span[i] = grid.contains(first.y, first.x + i) ? load(start + i * grid.channels()) : Quad<float>{};
}

// The two structs below say which pixels a strip reads. The padding is half the kernel. With the kernel and the stride
// known to the compiler, place() is a constant, and so a span can live in registers.
constexpr int kUnused = -1;

// A strip of outputs reads the inputs under its windows.
template <int Kernel, int Stride>
struct InputsUnder {
  static constexpr bool kBackward = false;
  static constexpr int kKernel = Kernel;
  static constexpr int kSpan = (kStripPixels - 1) * Stride + Kernel;

  // Where the span for one row of the filter starts.
  static constexpr Pixel span_start(Pixel strip, int row) {
    return {strip.image, strip.y * Stride - Kernel / 2 + row, strip.x * Stride - Kernel / 2};
  }
  // The place in the span that a pixel of the strip meets through a column of the filter.
  static constexpr int place(int pixel, int column) { return pixel * Stride + column; }
};

// A strip of inputs reads the gradients of the outputs that it fed. A tap that the stride steps over costs nothing.
template <int Kernel, int Stride>
struct OutputsFed {
  static constexpr bool kBackward = true;
  static constexpr int kKernel = Kernel;
  static constexpr int kBefore = Kernel / 2 / Stride;
  static constexpr int kSpan = kBefore + (kStripPixels - 1 + Kernel / 2) / Stride + 1;
  static_assert(kStripPixels % Stride == 0, "every strip must start in step with the stride");

  static constexpr Pixel span_start(Pixel strip, int row) {
    const int y = strip.y + Kernel / 2 - row;
    return {strip.image, y % Stride == 0 ? y / Stride : kUnused, strip.x / Stride - kBefore};
  }
  static constexpr int place(int pixel, int column) {
    const int x = pixel + Kernel / 2 - column;
    return x % Stride == 0 ? x / Stride + kBefore : kUnused;
  }
};

}  // namespace engine::gpu
