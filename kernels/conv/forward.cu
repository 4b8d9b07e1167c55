// Convolutions, with their bias.
#include "kernels/conv/forward.cuh"
#include "kernels/conv/rounded_filter.cuh"
#include "kernels/conv/store_pixels.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

template <class T>
struct Forward : ForwardOperands<T, RowByRow> {
  static StorePixels<T> epilogue(const Call& call) {
    return {call.output<T>(0), call.input(2), ImageGrid(call.problem.outputs[0].shape),
            padded_outputs(call.problem.as<ConvOp>().spec)};
  }
};

}  // namespace

void register_conv(Registry& registry) {
  register_product<Forward<float>>(registry, "conv");
  for_each_16_bit_storage(registry, [&]<class T>(T) {
    for (const std::string_view op : {"conv", "linear"})
      registry.push_back(product_on_rounded_filter<T, Forward<T>>(op));
  });
}

}  // namespace engine::gpu
