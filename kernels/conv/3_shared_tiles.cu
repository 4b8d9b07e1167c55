// Convolution, rung 3: tiles in shared memory.
//
// A convolution is a matrix product, (pixels x terms) times (terms x channels), so it can be tiled like one. Each block
// computes 16 channels of 16 pixels, and each thread one output. The block takes the terms in slices of 16. Each thread
// copies one input and one weight to shared memory, and then 16 threads use each of them.
// Limit: two loads from shared memory for each multiply-add, and the divisions that find an input, which cost more
// than the 16 multiply-adds after them. 4_register_patches.cu lifts both.
#include "kernels/conv/plain_conv.cuh"

namespace engine::gpu {
namespace conv_rung_3 {

constexpr int kTile = 16;

struct Slices {
  float windows[kTile][kTile];  // [pixel][term]
  float filter[kTile][kTile];   // [term][channel]
};

__global__ void conv_shared_tiles(const PlainConv conv) {
  auto& slices = shared_memory<Slices>();
  const int down = threadIdx.x / kTile;
  const int across = threadIdx.x % kTile;
  const unsigned tiles_across = (conv.outputs + kTile - 1) / kTile;
  const int pixel = blockIdx.x / tiles_across * kTile + down;
  const int channel = blockIdx.x % tiles_across * kTile + across;
  const Pixel corner = conv.corner(pixel);

  // A thread beyond the edge of the output must stay: it has values to copy, and barriers to reach.
  float sum = 0;
  for (int first = 0; first < conv.terms(); first += kTile) {
    slices.windows[down][across] = conv.window_at(corner, first + across);
    slices.filter[down][across] = conv.filter_at(first + down, channel);
    __syncthreads();  // the slices are whole
#pragma unroll
    for (int term = 0; term < kTile; ++term) sum += slices.windows[down][term] * slices.filter[term][across];
    __syncthreads();  // nobody still reads them
  }
  if (pixel >= conv.pixels() || channel >= conv.outputs) return;
  conv.output[Index{pixel} * conv.outputs + channel] = sum + conv.bias_of(channel);
}

void launch_conv(const Call& call, const PlainConv& conv) {
  const Index tiles = ceil_div(conv.pixels(), kTile) * ceil_div(conv.outputs, kTile);
  launch(call, conv_shared_tiles,
         {.blocks_x = tiles, .blocks_y = 1, .blocks_z = 1, .threads = kTile * kTile, .shared_bytes = sizeof(Slices)},
         conv);
}

}  // namespace conv_rung_3

void register_conv_shared_tiles(Registry& registry) {
  register_conv_rung<conv_rung_3::launch_conv>(registry, "3_shared_tiles");
}

}  // namespace engine::gpu
