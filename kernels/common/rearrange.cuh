// Copies a tensor into another order, so that one plain kernel can serve a layer's forward pass and its gradients.
#pragma once

#include "kernels/cuda.cuh"

namespace engine::gpu {

// One axis of the copy, and where its elements are in the original.
struct Axis {
  Index size = 1;
  Index step = 0;  // in the original, between neighbours along this axis
  int spread = 1;  // in the copy, between those neighbours. Zeros fill the gaps

  constexpr Index spread_size() const { return (size - 1) * spread + 1; }
};

// The outermost first. Those that are not needed may be left out.
struct Axes {
  static constexpr int kCount = 4;
  Axis axes[kCount];

  constexpr Index elements() const {
    Index count = 1;
    for (const Axis& axis : axes) count *= axis.spread_size();
    return count;
  }
};

// The axes that transpose a row-major matrix.
constexpr Axes transposing(Index rows, Index columns) { return {{{columns, 1}, {rows, columns}}}; }

void launch_rearrange(const Call& call, const float* original, const Axes& order, float* copy);

}  // namespace engine::gpu
