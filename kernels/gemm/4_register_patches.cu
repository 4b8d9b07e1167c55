// GEMM, rung 4: tiles in registers.
//
// Each block computes a 64x64 tile of C, and each thread a 4x4 patch of it in registers. A value read from shared
// memory now feeds four multiply-adds instead of one. A patch's rows and columns are 16 apart, so that neighbouring
// threads still touch neighbouring words.
// Limit: each load moves 4 bytes, and nothing is multiplied while the block waits for a slice.
// 5_register_tiled.cuh lifts both.
#include "kernels/gemm/plain_gemm.cuh"

namespace engine::gpu {
namespace gemm_rung_4 {

constexpr int kSide = 16;  // the threads stand in a square, and a slice is as deep as its side
constexpr int kPatch = 4;
constexpr int kTile = kSide * kPatch;

struct Slices {
  float a[kTile][kSide];          // [row][depth]
  float b[kSide][kTile + kSide];  // [depth][column]. A warp writes two rows, and the padding puts them in other banks
};

__global__ void gemm_register_patches(const Gemm gemm) {
  auto& slices = shared_memory<Slices>();
  const int down = threadIdx.x / kSide;
  const int across = threadIdx.x % kSide;
  const unsigned tiles_across = (gemm.columns + kTile - 1) / kTile;
  const int first_row = blockIdx.x / tiles_across * kTile + down;
  const int first_column = blockIdx.x % tiles_across * kTile + across;

  float sums[kPatch][kPatch] = {};
  for (int first = 0; first < gemm.depth; first += kSide) {
    const Index a_depth = first + across;
    const Index b_depth = first + down;
#pragma unroll
    for (int i = 0; i < kPatch; ++i) {
      const Index row = first_row + i * kSide;
      const Index column = first_column + i * kSide;
      const float a = row < gemm.rows && a_depth < gemm.depth ? gemm.a[row * gemm.depth + a_depth] : 0;
      const float b = b_depth < gemm.depth && column < gemm.columns ? gemm.b[b_depth * gemm.columns + column] : 0;
      slices.a[down + i * kSide][across] = a;
      slices.b[down][across + i * kSide] = b;
    }
    __syncthreads();

    // Only unrolled loops can index an array that is in registers.
#pragma unroll
    for (int k = 0; k < kSide; ++k) {
      float b[kPatch];
#pragma unroll
      for (int j = 0; j < kPatch; ++j) b[j] = slices.b[k][across + j * kSide];
#pragma unroll
      for (int i = 0; i < kPatch; ++i) {
        const float a = slices.a[down + i * kSide][k];
#pragma unroll
        for (int j = 0; j < kPatch; ++j) sums[i][j] += a * b[j];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kPatch; ++i) {
#pragma unroll
    for (int j = 0; j < kPatch; ++j) {
      const Index row = first_row + i * kSide;
      const Index column = first_column + j * kSide;
      if (row >= gemm.rows || column >= gemm.columns) continue;
      gemm.c[row * gemm.columns + column] = sums[i][j] + gemm.bias_of(column);
    }
  }
}

void launch_gemm(const Call& call, const Gemm& gemm) {
  const Index tiles = ceil_div(gemm.rows, kTile) * ceil_div(gemm.columns, kTile);
  const Grid grid{
      .blocks_x = tiles, .blocks_y = 1, .blocks_z = 1, .threads = kSide * kSide, .shared_bytes = sizeof(Slices)};
  launch(call, gemm_register_patches, grid, gemm);
}

}  // namespace gemm_rung_4

void register_gemm_register_patches(Registry& registry) {
  register_gemm_rung<gemm_rung_4::launch_gemm>(registry, "4_register_patches");
}

}  // namespace engine::gpu
