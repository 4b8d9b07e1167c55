// The problems that a submission is tried on, and their inputs.
#pragma once

#include <cstdint>

#include "tools/lab/exercise.hpp"
#include "tools/verify/reference.hpp"

namespace engine::lab {

// Smallest first, so that the first failure is the easiest to work through by hand.
std::vector<Problem> cases_of(const Exercise& exercise);

// What a correct kernel is ranked on. For the emulator, it is one of the cases.
Problem showcase_of(const Exercise& exercise, DeviceKind kind);

// In PyTorch's order. They are short binary fractions, so that the order of a sum hardly matters.
Arrays inputs_of(const Problem& problem, std::uint64_t seed);

// A tensor as the student's function sees it: channels innermost, with no padding.
using Bytes = std::vector<std::uint8_t>;
Array to_channels_last(const Shape& shape, const Array& values);
Bytes to_bytes(const Array& floats);
double element_of(DType dtype, std::span<const std::uint8_t> bytes, Index position);

// What an output holds before the call. Each float is a signalling NaN, which no arithmetic gives.
Bytes unwritten_bytes(const TensorType& type);

}  // namespace engine::lab
