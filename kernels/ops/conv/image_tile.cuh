// The input of the layer with few inputs, as its kernels keep it in shared memory.
#pragma once

#include "kernels/ops/conv/direct.cuh"

namespace engine::gpu::direct {

constexpr int kFewInputsThreads = 128;

// For fp32: one whole image, with a float4 for each pixel.
__device__ __forceinline__ void load_image(float4 (&image)[kImagePixels], const float4* __restrict__ x, int n) {
#pragma unroll
  for (int i = 0; i < kImagePixels; i += kFewInputsThreads)
    image[i + threadIdx.x] = x[Index{n} * kImagePixels + i + threadIdx.x];
}

// For tensor cores: some rows of 8 images.
//
// The fourth colour is dropped, so the 15 elements under one row of the filter are consecutive, and with a 16th that
// counts for nothing they fit an mma. The images are innermost: each element is then 16 bytes, which ldmatrix can take
// as a row wherever the filter stands. Floats need two such planes, for the even images and for the odd.
template <class T, int Rows = 8>
struct ImageTile {
  static constexpr int kImages = 8;
  static constexpr int kWindows = (Rows - kFilterSide + 1) / 2 * kWideSide;  // the pooling windows that the rows cover
  static constexpr int kTilesPerImage = kWidePixels / kWindows;
  static constexpr int kPitch = kImageSide * kColours;
  static constexpr int kPlanes = 2 / kPerRegister<T>;
  // It holds the last row's 16th element, and starts the second plane 16 banks after the first.
  static constexpr int kPadding = 4;

  uint4 elements[kPlanes][Rows * kPitch + kPadding];

  static constexpr int count(int batch) { return static_cast<int>(ceil_div(batch, kImages)) * kTilesPerImage; }
  static constexpr int first_image(int tile) { return tile / kTilesPerImage * kImages; }
  static constexpr int first_window(int tile) { return tile % kTilesPerImage * kWindows; }

  // The first element that a window of the tile reads.
  static constexpr int corner(int y, int x) { return 2 * (y * kPitch + x * kColours); }
  static constexpr int corner(unsigned window) { return corner(window / kWideSide, window % kWideSide); }

  // The whole block calls this, between two barriers.
  template <int Threads>
  __device__ __forceinline__ void load(const T* __restrict__ x, int tile, int batch) {
    const int first_pixel = first_window(tile) / kWideSide * 2 * kImageSide;
#pragma unroll 1
    for (int plane = 0; plane < kPlanes; ++plane) {
#pragma unroll
      for (int i = 0; i < Rows * kImageSide; i += Threads) {
        Channels4<T> images[kImages / kPlanes];
#pragma unroll
        for (int j = 0; j < kImages / kPlanes; ++j) {
          const Index n = min(first_image(tile) + j * kPlanes + plane, batch - 1);
          images[j] = load_channels(x + (n * kImagePixels + first_pixel + threadIdx.x) * 4 + i * 4);
        }
#pragma unroll
        for (int c = 0; c < kColours; ++c) {
          const auto word = [&](int t) { return across_images(images + t * kPerRegister<T>, c); };
          elements[plane][(i + threadIdx.x) * kColours + c] = {word(0), word(1), word(2), word(3)};
        }
      }
      if (threadIdx.x == 0) elements[plane][Rows * kPitch] = {};
    }
  }
};

}  // namespace engine::gpu::direct
