// The best tap so far of a pooling window, for four channels.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/common/quad.cuh"

namespace engine::gpu {

struct Leader {
  Quad<float> value;
  Quad<int> tap;

  constexpr Leader(float start, int start_tap)
      : value{{start, start, start, start}}, tap{{start_tap, start_tap, start_tap, start_tap}} {}

  // A tie leaves the earlier tap in the lead. NaN beats everything, so that a diverged run is noticed.
  __device__ __forceinline__ void challenge(Quad<float> challenger, int challenger_tap) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const bool wins = challenger[i] > value[i] || std::isnan(challenger[i]);
      value[i] = wins ? challenger[i] : value[i];
      tap[i] = wins ? challenger_tap : tap[i];
    }
  }
};

}  // namespace engine::gpu
