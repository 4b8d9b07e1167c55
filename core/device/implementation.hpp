// An implementation is one way to run one op on one kind of device.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/device/target.hpp"
#include "core/graph/op.hpp"

namespace engine {

// All that a launcher is given: the problem, and device addresses for its tensors.
struct Call {
  Problem problem;
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  void* workspace = nullptr;
  const Target* target = nullptr;  // the device fills in these two
  void* stream = nullptr;
  std::function<void()> prepared;  // from the implementation's `prepare`, if it has one

  // Null for an optional tensor that this problem does not have.
  template <class T = float>
  const T* input(std::size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T = float>
  T* output(std::size_t index) const {
    return index < outputs.size() ? static_cast<T*>(outputs[index]) : nullptr;
  }
  // An input that the op changes in place.
  template <class T = float>
  T* updated(std::size_t index) const {
    return static_cast<T*>(inputs.at(index));
  }
};

// Why an implementation cannot take a problem; empty when it can.
using Refusal = std::optional<std::string>;

struct Implementation {
  std::string_view op;
  std::string_view name;
  // Never allocates and never synchronises, so that it can be recorded.
  void (*launch)(const Call&) = nullptr;
  Refusal (*refusal)(const Problem&, const Target&) = [](const Problem&, const Target&) { return Refusal(); };
  Index (*workspace_bytes)(const Problem&, const Target&) = [](const Problem&, const Target&) { return Index{0}; };
  Precision precision = Precision::kFp32;  // of its arithmetic
  // For set-up that cannot be recorded, such as choosing a library's algorithm. It runs once for each call, and may
  // overwrite the outputs and the workspace. Throws BadInput if only now does the problem prove to be refused.
  std::function<void()> (*prepare)(const Call&) = nullptr;
  // False for a student's launcher, which may allocate and synchronise. A list that holds one gets no CUDA graph.
  bool can_be_recorded = true;
  DType storage = DType::kFloat32;  // of the activations that it reads and writes
  bool takes_packed_argmax = false;

  // `refusal`, after the formats that a kernel is taken not to know unless it says so.
  Refusal why_not(const Problem& problem, const Target& target) const {
    if (has_packed_argmax(problem) && !takes_packed_argmax) return "it takes no packed argmax";
    return refusal(problem, target);
  }
};

// A device's implementations. For each op, they are listed from the most preferred to the least.
using Registry = std::vector<Implementation>;

}  // namespace engine
