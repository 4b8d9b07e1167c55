// Reduction, rung 1: one thread for each sum.
//
// Each thread walks every pixel of the batch, and sums x - pivot and its square for four channels. Its loads coalesce,
// and it needs no shared memory and no barrier. Its sums are doubles: a float that holds thousands of terms has too few
// digits left for the next one. The higher rungs keep each chain of additions short instead.
// Limit: latency. A layer of 64 channels has 16 threads, which is half a warp for the whole card.
// 2_shared_tree.cu lifts it.
#include "kernels/norm/moments.cuh"

namespace engine::gpu {
namespace norm_rung_1 {

__global__ void sum_serially(const float* x, const ChannelSums moments) {
  const PixelRows& rows = moments.rows;
  const auto channel = static_cast<int>(thread_in_grid() * kQuad);
  if (channel >= rows.pitch) return;
  const Quad<float> pivot = pivot_of(x, rows, channel);

  Quad<double> sum = {};
  Quad<double> squares = {};
  for (int pixel = 0; pixel < rows.pixels; ++pixel) {
    const Quad<double> shifted = convert<double>(load(x + rows.offset(pixel, channel)) - pivot);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      sum[i] += shifted[i];
      squares[i] += shifted[i] * shifted[i];
    }
  }
  store(moments.shares + rows.offset(0, channel), sum);
  store(moments.shares + rows.offset(1, channel), squares);
}

void launch_batch_norm(const Call& call) {
  const ChannelSums moments = unsplit_moments(call);
  launch(call, sum_serially, one_thread_each(moments.rows.pitch / kQuad), call.input(0), moments);
  launch_finish_and_normalise(call, moments);
}

}  // namespace norm_rung_1

void register_norm_serial(Registry& registry) {
  register_reduction_rung(registry, "1_serial", norm_rung_1::launch_batch_norm);
}

}  // namespace engine::gpu
