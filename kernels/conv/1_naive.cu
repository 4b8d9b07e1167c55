// Convolution, rung 1: one thread for each output.
//
// Each thread walks one window of the input, through all its channels, straight from global memory. Neighbouring
// threads take neighbouring pixels, which is natural for an image, and wrong for one whose channels are innermost.
// Limit: memory transactions. The lanes of a warp are a whole pixel apart, so one load fetches up to 32 sectors of 32
// bytes, and uses 4 bytes of each. 2_coalesced.cu lifts it.
#include "kernels/conv/plain_conv.cuh"

namespace engine::gpu {
namespace conv_rung_1 {

__global__ void conv_naive(const PlainConv conv) {
  const Index thread = thread_in_grid();
  if (thread >= conv.elements()) return;
  const auto pixel = static_cast<int>(thread % conv.pixels());
  const auto output = static_cast<int>(thread / conv.pixels());
  const Pixel corner = conv.corner(pixel);

  float sum = 0;
  for (int row = 0; row < conv.filter_height; ++row) {
    for (int column = 0; column < conv.filter_width; ++column) {
      const int y = corner.y + row;
      const int x = corner.x + column;
      if (!conv.contains(y, x)) continue;  // the padding is zero
      const Index first_input = conv.offset(corner.image, y, x);
      const Index first_term = Index{row * conv.filter_width + column} * conv.inputs;
      for (Index channel = 0; channel < conv.inputs; ++channel) {
        const float value = conv.input[first_input + channel];
        const float weight = conv.filter[(first_term + channel) * conv.outputs + output];
        sum += value * weight;
      }
    }
  }
  conv.output[Index{pixel} * conv.outputs + output] = sum + conv.bias_of(output);
}

void launch_conv(const Call& call, const PlainConv& conv) {
  launch(call, conv_naive, one_thread_each(conv.elements()), conv);
}

}  // namespace conv_rung_1

void register_conv_naive(Registry& registry) { register_conv_rung<conv_rung_1::launch_conv>(registry, "1_naive"); }

}  // namespace engine::gpu
