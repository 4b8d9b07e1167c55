// Sharing work among threads.
#pragma once

#include "core/tensor_type.hpp"
#include "kernels/cuda.cuh"

namespace engine::gpu {

constexpr int kWarpLanes = 32;
constexpr unsigned kWholeWarp = 0xffffffff;

// The last block may have threads to spare, so the kernel must check thread_in_grid() against the count.
inline Grid one_thread_each(Index count) {
  constexpr int kThreads = 256;
  return {.blocks_x = ceil_div(count, kThreads), .blocks_y = 1, .blocks_z = 1, .threads = kThreads};
}

__device__ __forceinline__ Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

// Every lane must call this, and every lane gets the sum.
template <class T>
__device__ __forceinline__ T sum_over_warp(T value) {
  for (int distance = kWarpLanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

}  // namespace engine::gpu
