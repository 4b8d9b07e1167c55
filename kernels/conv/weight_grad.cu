// The gradients of a convolution's filter and bias.
#include "kernels/conv/weight_grad.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

template <class T>
struct WeightGrad : WeightGradOfInput<T, RowByRow> {
  static ColumnsAsLines<RowMajor<T>> b(const Call& call) { return {pixel_rows<T>(call, 0)}; }
};

}  // namespace

void register_conv_weight_grad(Registry& registry) {
  register_product<WeightGrad<float>>(registry, "conv_weight_grad");
  for_each_16_bit_storage(registry, [&]<class T>(T) {
    for (const std::string_view op : {"conv_weight_grad", "linear_weight_grad"})
      registry.push_back(product_implementation<TensorCore16<T>, WeightGrad<T>>(op));
  });
}

}  // namespace engine::gpu
