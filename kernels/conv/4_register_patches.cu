// Convolution, rung 4: tiles in registers.
//
// Each block computes 64 channels of 64 pixels, and each thread 4 channels of 4 pixels, in registers. A value read from
// shared memory now feeds four multiply-adds instead of one, and the divisions that decode a term serve 256 instead
// of 16. A patch's pixels and channels are 16 apart, so that neighbouring threads still touch neighbouring words.
// Limit: each load moves 4 bytes, and nothing is multiplied while the block waits for a slice.
// gemm/5_register_tiled.cuh lifts both, reading the input through receptive_fields.cuh.
#include "kernels/conv/plain_conv.cuh"

namespace engine::gpu {
namespace conv_rung_4 {

constexpr int kSide = 16;  // the threads stand in a square, and a slice has as many terms as its side
constexpr int kPatch = 4;
constexpr int kTile = kSide * kPatch;

struct Slices {
  float windows[kTile][kSide];         // [pixel][term]
  float filter[kSide][kTile + kSide];  // [term][channel]. A warp writes two rows; the padding puts them in other banks
};

__global__ void conv_register_patches(const PlainConv conv) {
  auto& slices = shared_memory<Slices>();
  const int down = threadIdx.x / kSide;
  const int across = threadIdx.x % kSide;
  const unsigned tiles_across = (conv.outputs + kTile - 1) / kTile;
  const int first_pixel = blockIdx.x / tiles_across * kTile + down;
  const int first_channel = blockIdx.x % tiles_across * kTile + across;
  Pixel corners[kPatch];
#pragma unroll
  for (int i = 0; i < kPatch; ++i) corners[i] = conv.corner(first_pixel + i * kSide);

  float sums[kPatch][kPatch] = {};
  for (int first = 0; first < conv.terms(); first += kSide) {
#pragma unroll
    for (int i = 0; i < kPatch; ++i) {
      slices.windows[down + i * kSide][across] = conv.window_at(corners[i], first + across);
      slices.filter[down][across + i * kSide] = conv.filter_at(first + down, first_channel + i * kSide);
    }
    __syncthreads();

    // Only unrolled loops can index an array that is in registers.
#pragma unroll
    for (int term = 0; term < kSide; ++term) {
      float weights[kPatch];
#pragma unroll
      for (int j = 0; j < kPatch; ++j) weights[j] = slices.filter[term][across + j * kSide];
#pragma unroll
      for (int i = 0; i < kPatch; ++i) {
        const float value = slices.windows[down + i * kSide][term];
#pragma unroll
        for (int j = 0; j < kPatch; ++j) sums[i][j] += value * weights[j];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kPatch; ++i) {
#pragma unroll
    for (int j = 0; j < kPatch; ++j) {
      const int pixel = first_pixel + i * kSide;
      const int channel = first_channel + j * kSide;
      if (pixel >= conv.pixels() || channel >= conv.outputs) continue;
      conv.output[Index{pixel} * conv.outputs + channel] = sums[i][j] + conv.bias_of(channel);
    }
  }
}

void launch_conv(const Call& call, const PlainConv& conv) {
  const Index tiles = ceil_div(conv.pixels(), kTile) * ceil_div(conv.outputs, kTile);
  const Grid grid{
      .blocks_x = tiles, .blocks_y = 1, .blocks_z = 1, .threads = kSide * kSide, .shared_bytes = sizeof(Slices)};
  launch(call, conv_register_patches, grid, conv);
}

}  // namespace conv_rung_4

void register_conv_register_patches(Registry& registry) {
  register_conv_rung<conv_rung_4::launch_conv>(registry, "4_register_patches");
}

}  // namespace engine::gpu
