#include "tools/lab/cases.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/ops/batch_norm.hpp"
#include "core/ops/conv.hpp"
#include "core/ops/pool.hpp"
#include "core/random.hpp"

namespace engine::lab {
namespace {

template <class ConcreteOp>
Problem make_problem(const ConcreteOp& op, const Types& inputs) {
  return {std::make_shared<ConcreteOp>(op), inputs, op.output_types(inputs)};
}

Problem conv_pass(std::string_view op, const ConvSpec& spec) {
  const TensorType x{spec.input};
  const TensorType dy{spec.output()};
  if (op == "conv_input_grad") return make_problem(ConvInputGrad(spec), {dy, spec.filter()});
  if (op == "conv_weight_grad") return make_problem(ConvWeightGrad(spec), {dy, x});
  Types inputs{x, spec.filter()};
  if (spec.bias) inputs.push_back(per_channel(spec.channels));
  return make_problem(Conv(spec), inputs);
}

Problem product(Index m, Index n, Index k) {
  return conv_pass("linear", {.input = {m, k}, .channels = n, .linear = true});
}

Problem pool(const Shape& input, const Window& window) { return make_problem(MaxPool(input, window), {{input}}); }

Problem norm(const Shape& input) {
  const TensorType vector = per_channel(input.c);
  return make_problem(BatchNorm(true), {{input}, vector, vector, vector, vector});
}

// Each list has sizes of 1, sizes that differ from each other, sizes just past a tile, and one past a block's threads.
std::vector<Problem> awkward_cases(std::string_view op) {
  if (op == "linear") {
    return {product(1, 1, 1),    product(1, 1, 3),    product(1, 2, 1),    product(2, 1, 1),    product(2, 3, 5),
            product(4, 4, 4),    product(7, 5, 6),    product(16, 16, 16), product(17, 9, 33),  product(32, 32, 32),
            product(33, 65, 17), product(3, 5, 1100), product(1100, 2, 3), product(2, 1100, 3), product(131, 133, 36)};
  }
  // Shapes are (images, channels, height, width), and windows are (side, stride, padding).
  if (op == "max_pool") {
    return {pool({1, 1, 2, 2}, {2, 2, 0}),    pool({1, 2, 2, 4}, {2, 2, 0}),  pool({1, 1, 3, 3}, {3, 1, 1}),
            pool({2, 3, 5, 7}, {2, 2, 0}),    pool({2, 4, 6, 5}, {3, 2, 1}),  pool({1, 5, 6, 7}, {5, 1, 2}),
            pool({1, 1100, 2, 2}, {2, 2, 0}), pool({2, 3, 37, 35}, {3, 1, 1})};
  }
  if (op == "batch_norm") {
    return {norm({8, 1}),  norm({8, 2}),    norm({9, 3}),    norm({32, 4}),
            norm({33, 5}), norm({8, 1100}), norm({1100, 3}), norm({300, 37})};
  }
  const ConvSpec specs[] = {
      {{1, 1, 1, 1}, 1, {1, 1, 0}},    {{1, 1, 1, 2}, 1, {1, 1, 0}, false}, {{1, 1, 3, 3}, 1, {3, 1, 0}},
      {{1, 2, 2, 1}, 3, {1, 1, 0}},    {{1, 1, 3, 4}, 1, {3, 1, 1}},        {{2, 3, 4, 5}, 2, {3, 1, 1}},
      {{1, 2, 5, 6}, 3, {3, 2, 1}},    {{2, 4, 6, 5}, 4, {1, 2, 0}, false}, {{1, 3, 6, 7}, 2, {2, 2, 0}},
      {{2, 3, 9, 7}, 5, {5, 1, 0}},    {{1, 2, 7, 8}, 3, {5, 2, 2}},        {{1, 1100, 2, 2}, 2, {1, 1, 0}},
      {{1, 2, 2, 2}, 1100, {1, 1, 0}}, {{2, 2, 35, 37}, 3, {3, 1, 1}},      {{1, 33, 4, 3}, 35, {3, 1, 1}, false},
  };
  std::vector<Problem> cases;
  for (const ConvSpec& spec : specs) cases.push_back(conv_pass(op, spec));
  return cases;
}

Index elements_in(const Problem& problem) {
  Index total = 0;
  for (const Types* types : {&problem.inputs, &problem.outputs}) {
    for (const TensorType& type : *types) total += type.shape.elements();
  }
  return total;
}

// From -1 to 1 in 64ths, and never 0, which would hide a term.
double fraction(Random draw) { return static_cast<double>(1 + draw[0].below(64)) / (draw[1].below(2) == 0 ? 64 : -64); }

}  // namespace

std::vector<Problem> cases_of(const Exercise& exercise) {
  std::vector<Problem> cases = awkward_cases(exercise.op);
  cases.push_back(showcase_of(exercise, DeviceKind::kEmulator));
  std::ranges::stable_sort(cases, {}, elements_in);
  return cases;
}

Problem showcase_of(const Exercise& exercise, DeviceKind kind) {
  const bool is_small = kind == DeviceKind::kEmulator;
  if (exercise.op == "linear") return is_small ? product(128, 128, 64) : product(1024, 1024, 1024);
  if (exercise.op == "max_pool") return pool(is_small ? Shape{2, 32, 16, 16} : Shape{128, 64, 32, 32}, {2, 2, 0});
  if (exercise.op == "batch_norm") return norm(is_small ? Shape{1024, 32} : Shape{128, 64, 32, 32});
  return conv_pass(exercise.op, {is_small ? Shape{2, 16, 8, 8} : Shape{32, 64, 16, 16}, is_small ? 32 : 64, {3, 1, 1}});
}

Arrays inputs_of(const Problem& problem, std::uint64_t seed) {
  const Random random = Random(seed, Stream::kWeights)[elements_in(problem)];
  Arrays inputs;
  for (const TensorType& type : problem.inputs) {
    const Random tensor = random[std::ssize(inputs)];
    Array& values = inputs.emplace_back(type.shape.elements());
    for (Index at = 0; at < std::ssize(values); ++at) values[at] = fraction(tensor[at]);
  }
  if (problem.op->name() == "max_pool") {
    // Few values, and most of them negative, make ties and windows whose largest value is below zero.
    for (double& value : inputs[0]) value = std::round(value * 4 - 2) / 4;
  }
  if (problem.op->name() == "batch_norm") {
    // Each channel has a mean of its own. The second is so quiet that epsilon matters.
    const Index channels = problem.inputs[0].shape.c;
    for (Index at = 0; at < std::ssize(inputs[0]); ++at) {
      double& value = inputs[0][at];
      value = at % channels == 1 ? value / 64 : value + fraction(random[-1][at % channels]) / 2;
    }
    for (double& variance : inputs[4]) variance = std::abs(variance);
  }
  return inputs;
}

Array to_channels_last(const Shape& shape, const Array& values) {
  const Index area = shape.h * shape.w;
  Array moved(values.size());
  for (Index at = 0; at < std::ssize(values); ++at) {
    const Index image = at / area / shape.c;
    moved[(image * area + at % area) * shape.c + at / area % shape.c] = values[at];
  }
  return moved;
}

Bytes to_bytes(const Array& floats) {
  const std::vector<float> narrow(floats.begin(), floats.end());
  const auto* first = reinterpret_cast<const std::uint8_t*>(narrow.data());
  return {first, first + narrow.size() * sizeof(float)};
}

double element_of(DType dtype, std::span<const std::uint8_t> bytes, Index position) {
  if (dtype == DType::kUint8) return bytes[position];
  float value = 0;
  std::memcpy(&value, &bytes[position * sizeof(float)], sizeof(float));
  return value;
}

Bytes unwritten_bytes(const TensorType& type) {
  Bytes bytes(type.shape.elements() * size_of(type.dtype), 0xa5);
  for (std::size_t top = 3; type.dtype == DType::kFloat32 && top < bytes.size(); top += 4) bytes[top] = 0x7f;
  return bytes;
}

}  // namespace engine::lab
