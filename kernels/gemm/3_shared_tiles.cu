// GEMM, rung 3: tiles in shared memory.
//
// Each block computes a 16x16 tile of C, and each thread one output. The block takes the depth in slices of 16. Each
// thread copies one value of A and one of B to shared memory, and then 16 threads use each of them.
// Limit: two loads from shared memory for each multiply-add. 4_register_patches.cu lifts it.
#include "kernels/gemm/plain_gemm.cuh"

namespace engine::gpu {
namespace gemm_rung_3 {

constexpr int kTile = 16;

struct Slices {
  float a[kTile][kTile];  // [row][depth]
  float b[kTile][kTile];  // [depth][column]
};

__global__ void gemm_shared_tiles(const Gemm gemm) {
  auto& slices = shared_memory<Slices>();
  const int down = threadIdx.x / kTile;
  const int across = threadIdx.x % kTile;
  const unsigned tiles_across = (gemm.columns + kTile - 1) / kTile;
  const Index row = blockIdx.x / tiles_across * kTile + down;
  const Index column = blockIdx.x % tiles_across * kTile + across;

  // A thread beyond the edge of C must stay: it has values to copy, and barriers to reach.
  float sum = 0;
  for (int first = 0; first < gemm.depth; first += kTile) {
    const Index a_depth = first + across;
    const Index b_depth = first + down;
    slices.a[down][across] = row < gemm.rows && a_depth < gemm.depth ? gemm.a[row * gemm.depth + a_depth] : 0;
    slices.b[down][across] =
        b_depth < gemm.depth && column < gemm.columns ? gemm.b[b_depth * gemm.columns + column] : 0;
    __syncthreads();  // the slices are whole
#pragma unroll
    for (int k = 0; k < kTile; ++k) sum += slices.a[down][k] * slices.b[k][across];
    __syncthreads();  // nobody still reads them
  }
  if (row < gemm.rows && column < gemm.columns) gemm.c[row * gemm.columns + column] = sum + gemm.bias_of(column);
}

void launch_gemm(const Call& call, const Gemm& gemm) {
  const Index tiles = ceil_div(gemm.rows, kTile) * ceil_div(gemm.columns, kTile);
  launch(call, gemm_shared_tiles,
         {.blocks_x = tiles, .blocks_y = 1, .blocks_z = 1, .threads = kTile * kTile, .shared_bytes = sizeof(Slices)},
         gemm);
}

}  // namespace gemm_rung_3

void register_gemm_shared_tiles(Registry& registry) {
  register_gemm_rung<gemm_rung_3::launch_gemm>(registry, "3_shared_tiles");
}

}  // namespace engine::gpu
