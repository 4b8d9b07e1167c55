// How a matrix product is shared among blocks, warps and threads.
//
// Output (m, n) is the sum, over the depth, of line m of operand A times line n of operand B.
// A block computes one tile of the output, taking a slice of the depth at each step.
#pragma once

#include "kernels/common/quad.cuh"
#include "kernels/common/threads.cuh"

namespace engine::gpu {

constexpr int kTileThreads = 128;
constexpr int kSliceDepth = 16;
// Shared memory holds a slice in groups of lines. A group is 128 quads: one for each thread to copy.
constexpr int kGroupLines = 32;
constexpr int kGroupQuads = kGroupLines * kSliceDepth / kQuad;
static_assert(kGroupQuads == kTileThreads);

// 4x4 values in one thread's registers: of the output, [row][column]; of an operand, [line][depth].
struct Patch {
  Quad<float> rows[kQuad];

  constexpr Quad<float>& operator[](int row) { return rows[row]; }
  constexpr const Quad<float>& operator[](int row) const { return rows[row]; }
  constexpr Quad<float> column(int j) const { return {{rows[0][j], rows[1][j], rows[2][j], rows[3][j]}}; }
  constexpr Patch transposed() const { return {{column(0), column(1), column(2), column(3)}}; }
};

// A warp's lanes stand in 8 rows of 4, as the tensor cores have them. With a patch each, they cover 32x16 outputs.
constexpr int kLaneColumns = 4;
constexpr int kWarpPatchRows = 32;
constexpr int kWarpPatchColumns = 16;

__device__ __forceinline__ int lane_row() { return static_cast<int>(threadIdx.x % kWarpLanes / kLaneColumns); }
__device__ __forceinline__ int lane_column() { return static_cast<int>(threadIdx.x % kLaneColumns); }

// `Resident` is how many blocks should share a multiprocessor, which caps the registers that a thread may use.
template <int Rows, int Columns, int WarpsAcross, int Resident>
struct Tile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kResident = Resident;
  static constexpr int kRowGroups = Rows / kGroupLines;
  static constexpr int kColumnGroups = ceil_div(Columns, kGroupLines);

  static constexpr int kWarpRows = Rows / (kTileThreads / kWarpLanes / WarpsAcross);
  static constexpr int kWarpColumns = Columns / WarpsAcross;
  static constexpr int kPatchesDown = kWarpRows / kWarpPatchRows;
  static constexpr int kPatchesAcross = kWarpColumns / kWarpPatchColumns;
  static_assert(WarpsAcross == 1 || kWarpColumns % kGroupLines == 0, "each warp must start at a group");

  // One thread's share of the output.
  using Sums = Patch[kPatchesDown][kPatchesAcross];

  // The groups at which this thread's warp starts.
  static __device__ __forceinline__ int row_group() { return threadIdx.x / kWarpLanes / WarpsAcross * kPatchesDown; }
  static __device__ __forceinline__ int column_group() {
    return threadIdx.x / kWarpLanes % WarpsAcross * (kWarpColumns / kGroupLines);
  }

  // Where in the tile sums[i][j] lies.
  static __device__ __forceinline__ int row(int i) { return (row_group() + i) * kGroupLines + lane_row() * kQuad; }
  static __device__ __forceinline__ int column(int j) {
    return column_group() * kGroupLines + j * kWarpPatchColumns + lane_column() * kQuad;
  }
};

}  // namespace engine::gpu
