// Convolution, rung 2: coalescing.
//
// Each thread still computes one output, but neighbouring threads take neighbouring channels of one pixel. The lanes
// of a warp now share a value of the input, and read weights that lie side by side. Two lines have changed.
// Limit: two loads from global memory for each multiply-add. 3_shared_tiles.cu lifts it.
#include "kernels/conv/plain_conv.cuh"

namespace engine::gpu {
namespace conv_rung_2 {

__global__ void conv_coalesced(const PlainConv conv) {
  const Index thread = thread_in_grid();
  if (thread >= conv.elements()) return;
  const auto pixel = static_cast<int>(thread / conv.outputs);
  const auto output = static_cast<int>(thread % conv.outputs);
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
  launch(call, conv_coalesced, one_thread_each(conv.elements()), conv);
}

}  // namespace conv_rung_2

void register_conv_coalesced(Registry& registry) {
  register_conv_rung<conv_rung_2::launch_conv>(registry, "2_coalesced");
}

}  // namespace engine::gpu
