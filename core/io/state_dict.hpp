// Tensors on the host, with PyTorch's names and in PyTorch's order.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor_type.hpp"

namespace engine {

// In a file of any format. Far above what any net needs.
constexpr std::size_t kMaxTensors = 10000;
constexpr std::size_t kMaxDimensions = 8;

struct HostTensor {
  std::vector<Index> shape;
  std::vector<float> values;
  std::optional<Index> count;  // in place of a shape and values, for an I64 scalar

  bool is_finite() const {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  }
  bool operator==(const HostTensor&) const = default;
};

using StateDict = std::map<std::string, HostTensor>;

}  // namespace engine
