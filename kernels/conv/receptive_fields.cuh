// The matrix that makes a convolution a matrix product: a row for each output pixel, holding the inputs under its
// window. Written out (im2col), it would be 25 times the size of the input for a 5x5 filter. Here it is only a view.
#pragma once

#include "core/ops/pooled_conv.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/conv/tap_order.cuh"
#include "kernels/gemm/matrix.cuh"

namespace engine::gpu {

// A row or a column beyond the matrix gets this coordinate, so that the test for the image's edge catches it too.
constexpr int kFarOutside = -kMaxCount;

// Output pixels in the order they are stored.
struct RowByRow {
  ImageGrid output;

  explicit RowByRow(const ConvSpec& spec) : output(spec.output()) {}
  constexpr int size() const { return output.pixels(); }
  __device__ __forceinline__ Pixel operator[](int index) const { return output.pixel(index); }
};

// The four pixels of each pooling window together, which puts them in one thread's patch.
// An odd last row or column belongs to no window, and is left out.
struct WindowByWindow {
  ImageGrid pooled;
  int pixels;

  explicit WindowByWindow(const ConvSpec& spec)
      : pooled(pooled_output(spec)), pixels(checked_count(Index{pooled.pixels()} * kHalvingPool.taps())) {}
  constexpr int size() const { return pixels; }
  __device__ __forceinline__ Pixel operator[](int index) const {
    const Pixel window = pooled.pixel(index >> 2);
    return {window.image, 2 * window.y + (index >> 1 & 1), 2 * window.x + (index & 1)};
  }
};

template <class T, class PixelOrder>
struct ReceptiveFields {
  using Element = T;

  // The window's top left corner, which may lie in the padding.
  struct Row {
    const T* corner;
    int y;
    int x;
  };
  // The step from that corner.
  struct Column {
    Index offset;
    int y;
    int x;
  };

  const T* data;
  ImageGrid input;
  Window window;
  PixelOrder pixels;
  TapOrder terms;

  ReceptiveFields(const T* x, const ConvSpec& spec)
      : data(x), input(spec.input), window(spec.window), pixels(spec), terms(spec.window, spec.group_inputs()) {}

  __device__ __forceinline__ Row row(int i) const {
    const Pixel output = pixels[i];
    const int y = output.y * window.stride - window.padding;
    const int x = output.x * window.stride - window.padding;
    return {data + input.offset({output.image, y, x}, product_index() * terms.channels()),
            i < pixels.size() ? y : kFarOutside, x};
  }

  __device__ __forceinline__ Column column(int j) const {
    const Term term = terms[j];
    return {input.offset({0, term.y, term.x}, term.channel), term.y, term.present ? term.x : kFarOutside};
  }

  __device__ __forceinline__ Source<T> at(Row row, Column column) const {
    return {row.corner + column.offset, input.contains(row.y + column.y, row.x + column.x)};
  }
};

}  // namespace engine::gpu
