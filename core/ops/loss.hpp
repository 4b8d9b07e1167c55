// Softmax cross-entropy.
#pragma once

#include "core/graph/op.hpp"

namespace engine {

struct LossOp : Op {
  // The target gives the label 1 - smoothing, and spreads the rest evenly over all the classes.
  float smoothing;

  explicit LossOp(float label_smoothing = 0) : smoothing(label_smoothing) {}
};

// (logits, labels) -> each image's loss, each image's predicted class.
// The backward pass starts here, and differentiates the mean of the losses.
struct CrossEntropy : LossOp {
  using LossOp::LossOp;
  std::string_view name() const override { return "cross_entropy"; }
  Types output_types(const Types& inputs) const override;
  void differentiate(Backward& backward) const override;
};

// (logits, labels[, loss scale]) -> dlogits, times that scale
struct CrossEntropyGrad : LossOp {
  float weight = 1;  // of these images' mean, in the whole batch's

  using LossOp::LossOp;
  std::string_view name() const override { return "cross_entropy_grad"; }
  Types output_types(const Types& inputs) const override { return {inputs.at(0)}; }
};

}  // namespace engine
