// The epilogue of a product whose rows are pixels and whose columns are channels.
#pragma once

#include "kernels/common/image_grid.cuh"
#include "kernels/gemm/matrix.cuh"
#include "kernels/gemm/tile.cuh"

namespace engine::gpu {

__device__ __forceinline__ Quad<float> load_bias(const float* bias, int channel) {
  return bias == nullptr ? Quad<float>{} : load(bias + channel);
}

template <class T>
struct StorePixels {
  T* data;
  const float* bias;  // may be null
  ImageGrid grid;
  int group_channels;

  __device__ __forceinline__ void operator()(int pixel, int column, const Patch& sums) const {
    const int channel = product_index() * group_channels + column;
    const Quad<float> shift = load_bias(bias, channel);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (pixel + i < grid.pixels()) store(data + Index{pixel + i} * grid.channels() + channel, sums[i] + shift);
    }
  }
};

}  // namespace engine::gpu
