// Reduction, rung 2: a tree in shared memory.
//
// Each block takes a band of 32 channels. Its threads stand in 32 rows of 8 quads, and the rows take turns at the
// pixels. Then the upper half of the rows is added to the lower half, five times over, until one row is left.
// Limit: each level of the tree goes through shared memory and a barrier, with ever more threads idle.
// 3_warp_shuffles.cu lifts it.
#include "kernels/norm/moments.cuh"

namespace engine::gpu {
namespace norm_rung_2 {

struct Tree {
  Quad<float> sums[kBandRows][kBandQuads];
  Quad<float> squares[kBandRows][kBandQuads];
};

__global__ void sum_by_tree(const float* __restrict__ x, const ChannelSums moments) {
  const PixelRows& rows = moments.rows;
  const int row = band_row();
  const int quad = band_quad();
  const int channel = band_channel();

  // A thread beyond the last channel must stay, for the barriers.
  Quad<float> sum = {};
  Quad<float> squares = {};
  if (channel < rows.pitch) {
    const Quad<float> pivot = pivot_of(x, rows, channel);
#pragma unroll 4
    for (int pixel = row; pixel < rows.pixels; pixel += kBandRows) {
      const Quad<float> shifted = load(x + rows.offset(pixel, channel)) - pivot;
      sum = sum + shifted;
      squares = multiply_add(shifted, shifted, squares);
    }
  }

  // At each level, one half of the rows hands its sums to the other.
  auto& tree = shared_memory<Tree>();
  for (int half = kBandRows / 2; half > 0; half /= 2) {
    if (row >= half && row < 2 * half) {
      tree.sums[row][quad] = sum;
      tree.squares[row][quad] = squares;
    }
    __syncthreads();
    if (row < half) {
      sum = sum + tree.sums[row + half][quad];
      squares = squares + tree.squares[row + half][quad];
    }
  }
  if (row > 0 || channel >= rows.pitch) return;
  store(moments.shares + rows.offset(0, channel), sum);
  store(moments.shares + rows.offset(1, channel), squares);
}

void launch_batch_norm(const Call& call) {
  const ChannelSums moments = unsplit_moments(call);
  const Index bands = ceil_div(moments.rows.channels, kBandChannels);
  const Grid grid{
      .blocks_x = bands, .blocks_y = 1, .blocks_z = 1, .threads = kBandThreads, .shared_bytes = sizeof(Tree)};
  launch(call, sum_by_tree, grid, call.input(0), moments);
  launch_finish_and_normalise(call, moments);
}

}  // namespace norm_rung_2

void register_norm_shared_tree(Registry& registry) {
  register_reduction_rung(registry, "2_shared_tree", norm_rung_2::launch_batch_norm);
}

}  // namespace engine::gpu
