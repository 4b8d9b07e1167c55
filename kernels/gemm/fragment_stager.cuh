// A stager for 16-bit operands. It hands a warp the fragments that an mma takes, which ldmatrix reads for it.
//
// ldmatrix reads 8x8 matrices, each as eight rows of 16 bytes, at full speed if those rows differ modulo 128 bytes.
// It can transpose as it reads, so an operand lies in shared memory as it does in global memory, whichever of its sides
// is the depth. A group is again 32 lines by 16 of depth, and each thread copies one quad of it.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/gemm/stager.cuh"

namespace engine::gpu {

constexpr int kMatrixSide = 8;

// A group as rows of `Quads` quads. The XOR moves pairs of quads about within a row, so that eight rows share no bank.
template <int Quads>
struct SwizzledRows {
  static constexpr int kRowsAcrossBanks = 16 / Quads;

  static constexpr int slot(int row, int quad) { return row * Quads + (quad ^ (row / kRowsAcrossBanks * 2 % Quads)); }
  static constexpr int row_of(int thread) { return thread / Quads; }
  static constexpr int quad_of(int thread) { return thread % Quads; }
};

template <class Operand>
struct GroupLayout;

template <class View>
struct GroupLayout<RowsAsLines<View>> : SwizzledRows<kSliceDepth / kQuad> {
  static constexpr Share share(int thread) {
    return {row_of(thread), kQuad * quad_of(thread), slot(row_of(thread), quad_of(thread))};
  }
  // Of one row of the matrix that starts at this line and depth.
  static constexpr int matrix_slot(int line, int depth, int row) { return slot(line + row, depth / kQuad); }
  static __device__ __forceinline__ void load(std::uint32_t (&matrices)[4], const void* row) {
    load_matrices(matrices, row);
  }
};

template <class View>
struct GroupLayout<ColumnsAsLines<View>> : SwizzledRows<kGroupLines / kQuad> {
  static constexpr Share share(int thread) {
    return {kQuad * quad_of(thread), row_of(thread), slot(row_of(thread), quad_of(thread))};
  }
  static constexpr int matrix_slot(int line, int depth, int row) { return slot(depth + row, line / kQuad); }
  static __device__ __forceinline__ void load(std::uint32_t (&matrices)[4], const void* row) {
    load_matrices_transposed(matrices, row);
  }
};

// A quad on its way through registers. As four numbers it would be unpacked, and that would wait for the load.
struct PackedQuad {
  std::uint64_t packed;

  constexpr std::uint64_t bits() const { return packed; }
};

template <class T>
__device__ __forceinline__ PackedQuad fetch_packed(Source<T> source) {
  return {source.present ? *reinterpret_cast<const std::uint64_t*>(source.address) : 0};
}

template <class Operand, int Groups>
class FragmentStager {
  using Layout = GroupLayout<Operand>;
  using Place = decltype(std::declval<Operand>().at({}, {}));

 public:
  struct alignas(16) Slice {
    std::uint64_t quads[Groups][kGroupQuads];

    // Four matrices: 16 lines at all 16 depths. An mma wants A's two halves of the lines together, and B's two halves
    // of the depth.
    template <bool IsA>
    __device__ __forceinline__ void load(std::uint32_t (&matrices)[4], int group, int first_line) const {
      const int matrix = threadIdx.x % kWarpLanes / kMatrixSide;
      const int line = first_line + (IsA ? matrix % 2 : matrix / 2) * kMatrixSide;
      const int depth = (IsA ? matrix / 2 : matrix % 2) * kMatrixSide;
      Layout::load(matrices, &quads[group][Layout::matrix_slot(line, depth, threadIdx.x % kMatrixSide)]);
    }
  };

  __device__ __forceinline__ FragmentStager(const Operand& operand, int first_line)
      : operand_(operand), share_(Layout::share(threadIdx.x)) {
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      lines_[group] = operand.line(first_line + group * kGroupLines + share_.line);
    }
  }

  // A copy has two halves, and the multiplying goes between them. With cp.async the second has nothing to do.
  __device__ __forceinline__ void begin_copy(int slice_index, Slice& slice) {
    const auto depth = operand_.depth(slice_index * kSliceDepth + share_.depth);
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      const Place place = operand_.at(lines_[group], depth);
      if (!copies_async()) {
        fetched_[group] = fetch_packed(place);
      } else if constexpr (kIsStored) {
        copy_async<sizeof(std::uint64_t)>(&slice.quads[group][share_.slot], place.address, place.present);
      }
    }
  }

  __device__ __forceinline__ void end_copy(Slice& slice) const {
    if (copies_async()) return;
#pragma unroll
    for (int group = 0; group < Groups; ++group) slice.quads[group][share_.slot] = fetched_[group].bits();
  }

 private:
  // A view whose quads have to be computed brings its own kind of place, and its own fetch_packed for that.
  static constexpr bool kIsStored = std::is_same_v<Place, Source<typename Operand::Element>>;
  static __device__ __forceinline__ bool copies_async() { return kIsStored && is_sm80_or_later(); }

  const Operand& operand_;
  Share share_;
  typename Operand::Line lines_[Groups];
  decltype(fetch_packed(std::declval<Place>())) fetched_[Groups] = {};
};

}  // namespace engine::gpu
