// A GPU has no integer divider: `/` costs some twenty instructions. When the host knows the divisor, it can prepare
// a multiply and a shift that give the same answer (Granlund and Montgomery, 1994).
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/tensor_type.hpp"
#include "kernels/cuda.cuh"

namespace engine::gpu {

// Offsets are 64-bit, but counts of pixels, rows and columns are 32-bit, with room to run past the end of a tile.
constexpr int kMaxCount = 1 << 30;

inline int checked_count(Index count) {
  if (count > kMaxCount) {
    throw std::invalid_argument("a CUDA kernel was given " + std::to_string(count) +
                                " pixels, rows or columns, and takes at most " + std::to_string(kMaxCount));
  }
  return static_cast<int>(count);
}

struct Division {
  int quotient;
  int remainder;
};

class Divisor {
 public:
  explicit Divisor(Index divisor) : value_(checked_count(divisor)) {
    while ((Index{1} << shift_) < divisor) ++shift_;
    multiplier_ = static_cast<std::uint32_t>((((Index{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  constexpr int value() const { return value_; }

  // The dividend must not be negative.
  __device__ __forceinline__ Division divide(int dividend) const {
    const auto bits = static_cast<std::uint32_t>(dividend);
    const int quotient = static_cast<int>((__umulhi(bits, multiplier_) + bits) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_;
  int shift_ = 0;
  std::uint32_t multiplier_ = 0;
};

}  // namespace engine::gpu
