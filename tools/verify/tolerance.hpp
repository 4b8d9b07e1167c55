// How far a result may be from the reference, as a share of the largest expected value.
#pragma once

#include "core/device/implementation.hpp"

namespace engine {

// About 80 roundings of fp32. Rounding a single operand to tf32 would be 50 times more.
constexpr double kTolerance = 1e-5;

// A library may choose Winograd's method or an FFT, which round more, and whose transformed operands are not exact
// in tf32.
inline double tolerance_of(const Implementation& implementation) {
  if (implementation.name != "cudnn") return kTolerance;
  return implementation.precision == Precision::kTf32 ? 5e-3 : 1e-4;
}

}  // namespace engine
