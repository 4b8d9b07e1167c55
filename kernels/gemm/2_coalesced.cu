// GEMM, rung 2: coalescing.
//
// Each thread still computes one output, but neighbouring threads take neighbouring columns. The lanes of a warp now
// read one value of A between them, and 32 values of B that lie side by side, in 4 sectors. Two lines have changed.
// Limit: two loads from global memory for each multiply-add. 3_shared_tiles.cu lifts it.
#include "kernels/gemm/plain_gemm.cuh"

namespace engine::gpu {
namespace gemm_rung_2 {

__global__ void gemm_coalesced(const Gemm gemm) {
  const Index thread = thread_in_grid();
  if (thread >= gemm.outputs()) return;
  const Index row = thread / gemm.columns;
  const Index column = thread % gemm.columns;

  float sum = 0;
  for (Index k = 0; k < gemm.depth; ++k) {
    const float a = gemm.a[row * gemm.depth + k];
    const float b = gemm.b[k * gemm.columns + column];
    sum += a * b;
  }
  gemm.c[row * gemm.columns + column] = sum + gemm.bias_of(column);
}

void launch_gemm(const Call& call, const Gemm& gemm) {
  launch(call, gemm_coalesced, one_thread_each(gemm.outputs()), gemm);
}

}  // namespace gemm_rung_2

void register_gemm_coalesced(Registry& registry) {
  register_gemm_rung<gemm_rung_2::launch_gemm>(registry, "2_coalesced");
}

}  // namespace engine::gpu
