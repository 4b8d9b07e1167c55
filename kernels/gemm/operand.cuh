// An operand is a view, and a choice of which of its sides is the depth.
//
// A quad goes to shared memory whole, so the choice also decides how a group (32 lines by 16 of depth) lies there.
// Either way a thread reads a patch with four 16-byte loads, and transposing it in registers costs nothing.
//
// Shared memory serves 16-byte accesses eight lanes at a time, at full speed if their slots differ modulo 8.
// Counting lines and depth in quads, eight lanes may want eight lines at one depth (5_register_tiled.cuh), or all four
// depths of two lines that are 1 or 4 apart (6_tensor_core.cuh). The XORs below keep each of those cases apart.
#pragma once

#include "kernels/gemm/matrix.cuh"
#include "kernels/gemm/tile.cuh"

namespace engine::gpu {

// Which quad of each group a thread copies, and to which slot.
struct Share {
  int line;
  int depth;
  int slot;
};

// The depth runs along the view's rows: a quad is one line at four depths.
template <class View>
struct RowsAsLines {
  using Element = typename View::Element;
  using Line = typename View::Row;
  using Depth = typename View::Column;

  View view;

  __device__ __forceinline__ Line line(int index) const { return view.row(index); }
  __device__ __forceinline__ Depth depth(int index) const { return view.column(index); }
  __device__ __forceinline__ Source<Element> at(Line line, Depth depth) const { return view.at(line, depth); }

  // The slot of a patch's first line. The others follow at this spacing.
  static constexpr int kSpacing = 32;
  static constexpr int slot(int line_quad, int depth_quad) {
    return (4 * line_quad + depth_quad) ^ (line_quad / 2) ^ (line_quad & 4);
  }
  static constexpr Patch orient(const Patch& as_stored) { return as_stored; }

  // Four neighbouring threads copy 16 neighbouring values.
  static constexpr Share share(int thread) {
    const int depth_quad = thread % 4;
    const int line_quad = thread / 4 % 8;
    const int within = thread / 32;
    return {kQuad * line_quad + within, kQuad * depth_quad, slot(line_quad, depth_quad) + within * kSpacing};
  }
};

// Moves eight slots around, differently for each depth.
constexpr int scramble(int line_quad, int depth_quad) { return line_quad ^ (2 * depth_quad + depth_quad / 2); }

// The depth runs down the view's columns: a quad is four lines at one depth.
template <class View>
struct ColumnsAsLines {
  using Element = typename View::Element;
  using Line = typename View::Column;
  using Depth = typename View::Row;

  View view;

  __device__ __forceinline__ Line line(int index) const { return view.column(index); }
  __device__ __forceinline__ Depth depth(int index) const { return view.row(index); }
  __device__ __forceinline__ auto at(Line line, Depth depth) const -> decltype(view.at(depth, line)) {
    return view.at(depth, line);
  }

  // The slot of a patch's first depth. The others follow at this spacing.
  static constexpr int kSpacing = 8;
  static constexpr int slot(int line_quad, int depth_quad) { return 32 * depth_quad + scramble(line_quad, depth_quad); }
  static constexpr Patch orient(const Patch& as_stored) { return as_stored.transposed(); }

  // Eight neighbouring threads copy 32 neighbouring values.
  static constexpr Share share(int thread) {
    const int line_quad = thread % 8;
    const int depth = thread / 8;
    return {kQuad * line_quad, depth, slot(line_quad, depth / kQuad) + depth % kQuad * kSpacing};
  }
};

}  // namespace engine::gpu
