// A small classifier as one op: flatten, and three linear layers with a ReLU after each but the last.
// Its layers are so small that on a GPU their launches would take longer than their arithmetic.
#pragma once

#include <array>
#include <string>
#include <utility>

#include "core/ops/conv.hpp"

namespace engine {

constexpr std::size_t kMlpLayers = 3;

struct MlpSpec {
  Shape input;                               // before it is flattened
  std::array<Index, kMlpLayers> features{};  // of each layer's output
  std::array<std::string, kMlpLayers> layers;

  ConvSpec linear(std::size_t layer) const {
    const Index inputs = layer == 0 ? input.c * input.h * input.w : features.at(layer - 1);
    ConvSpec spec{.input = {input.n, inputs}, .channels = features.at(layer)};
    spec.linear = true;
    return spec;
  }
};

struct MlpOp : Op {
  MlpSpec spec;

  explicit MlpOp(MlpSpec mlp_spec) : spec(std::move(mlp_spec)) {}
  Index flops(const Types& inputs) const override;

  // Each layer's filter and bias, in turn.
  Types parameter_types() const;
};

// (x, each layer's filter and bias) -> y, the first ReLU's output, the second's
struct Mlp : MlpOp {
  using MlpOp::MlpOp;
  std::string_view name() const override { return "mlp"; }
  Types output_types(const Types& inputs) const override;
  void differentiate(Backward& backward) const override;
};

// (dy, each layer's input, each layer's filter) -> dx, each layer's dfilter and dbias
struct MlpGrad : MlpOp {
  using MlpOp::MlpOp;
  std::string_view name() const override { return "mlp_grad"; }
  Types output_types(const Types& inputs) const override;
  Index flops(const Types& inputs) const override { return 2 * MlpOp::flops(inputs); }
};

}  // namespace engine
