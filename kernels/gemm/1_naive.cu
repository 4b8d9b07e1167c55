// GEMM, rung 1: one thread for each output.
//
// Each thread multiplies one row of A by one column of B, straight from global memory. Neighbouring threads take
// neighbouring rows, as they do when threadIdx.x is called the row.
// Limit: memory transactions. The 32 lanes of a warp read 32 rows of A, so one load fetches 32 sectors of 32 bytes,
// and uses 4 bytes of each. 2_coalesced.cu lifts it.
#include "kernels/gemm/plain_gemm.cuh"

namespace engine::gpu {
namespace gemm_rung_1 {

__global__ void gemm_naive(const Gemm gemm) {
  const Index thread = thread_in_grid();
  if (thread >= gemm.outputs()) return;
  const Index row = thread % gemm.rows;
  const Index column = thread / gemm.rows;

  float sum = 0;
  for (Index k = 0; k < gemm.depth; ++k) {
    const float a = gemm.a[row * gemm.depth + k];
    const float b = gemm.b[k * gemm.columns + column];
    sum += a * b;
  }
  gemm.c[row * gemm.columns + column] = sum + gemm.bias_of(column);
}

void launch_gemm(const Call& call, const Gemm& gemm) {
  launch(call, gemm_naive, one_thread_each(gemm.outputs()), gemm);
}

}  // namespace gemm_rung_1

void register_gemm_naive(Registry& registry) { register_gemm_rung<gemm_rung_1::launch_gemm>(registry, "1_naive"); }

}  // namespace engine::gpu
