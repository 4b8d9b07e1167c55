#include "core/ops/mlp.hpp"

#include "core/graph/autograd.hpp"

namespace engine {

Index MlpOp::flops(const Types& inputs) const {
  Index total = 0;
  for (std::size_t layer = 0; layer < kMlpLayers; ++layer) total += Conv(spec.linear(layer)).flops(inputs);
  return total;
}

Types MlpOp::parameter_types() const {
  Types types;
  for (std::size_t layer = 0; layer < kMlpLayers; ++layer) {
    types.push_back(spec.linear(layer).filter());
    types.push_back(per_channel(spec.features.at(layer)));
  }
  return types;
}

Types Mlp::output_types(const Types& inputs) const {
  require(inputs.at(0).shape == spec.input && Types(inputs.begin() + 1, inputs.end()) == parameter_types(), inputs,
          "an input of " + to_string(spec.input) + ", and each layer's filter and bias");
  const auto output = [&](std::size_t layer) { return TensorType{spec.linear(layer).output(), inputs[0].dtype}; };
  return {output(2), output(0), output(1)};
}

void Mlp::differentiate(Backward& backward) const {
  const ValueIds gradients =
      backward.emit(MlpGrad(spec), {backward.gradient(), backward.input(0), backward.output(1), backward.output(2),
                                    backward.input(1), backward.input(3), backward.input(5)});
  for (std::size_t index = 0; index < gradients.size(); ++index) backward.give(index, gradients[index]);
}

Types MlpGrad::output_types(const Types& inputs) const {
  require(inputs.size() == 1 + 2 * kMlpLayers && inputs[0].shape == spec.linear(kMlpLayers - 1).output() &&
              inputs[1].shape == spec.input,
          inputs, "the output's gradient, and each layer's input and filter");
  Types types = parameter_types();
  types.insert(types.begin(), {spec.input, inputs[0].dtype});
  return types;
}

}  // namespace engine
