// With a stride, a pixel of the input is seen through only some of the taps: through tap r, row y feeds output row
// (y + padding - r) / stride, and only if that divides exactly. Pixels a stride apart share their taps, and form a
// phase. Taken alone, a phase is a convolution with a stride of 1 and a smaller filter, which multiplies no zeros.
#pragma once

#include <algorithm>
#include <vector>

#include "core/ops/conv.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/conv/tap_order.cuh"

namespace engine::gpu {

// A phase's rows, or its columns.
struct PhaseAxis {
  int first;  // its first position in the input
  int positions;
  int first_tap;
  int taps;    // none, where the stride steps over these positions altogether
  int output;  // the one that the first position feeds through the first tap

  PhaseAxis(int start, Index extent, const Window& window)
      : first(start),
        positions(checked_count(ceil_div(extent - start, window.stride))),
        first_tap((start + window.padding) % window.stride),
        taps(checked_count(ceil_div(window.kernel - first_tap, window.stride))),
        output((start + window.padding) / window.stride) {}
};

struct Phase {
  PhaseAxis y;
  PhaseAxis x;
  ImageGrid pixels;
  TapOrder terms;  // of one tap at least, so that it can be divided by

  Phase(const ConvSpec& spec, int first_row, int first_column)
      : y(first_row, spec.input.h, spec.window),
        x(first_column, spec.input.w, spec.window),
        pixels({spec.input.n, spec.input.c, y.positions, x.positions}),
        terms(std::max(y.taps, 1), std::max(x.taps, 1), spec.group_outputs()) {}

  constexpr bool seen() const { return y.taps > 0 && x.taps > 0; }
};

inline std::vector<Phase> phases_of(const ConvSpec& spec) {
  std::vector<Phase> phases;
  for (int row = 0; row < std::min<Index>(spec.window.stride, spec.input.h); ++row) {
    for (int column = 0; column < std::min<Index>(spec.window.stride, spec.input.w); ++column)
      phases.emplace_back(spec, row, column);
  }
  return phases;
}

}  // namespace engine::gpu
