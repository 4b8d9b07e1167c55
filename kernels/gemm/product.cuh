// A matrix product as its kernels see it, and the part of it that falls to one block.
#pragma once

#include "kernels/gemm/stager.cuh"

namespace engine::gpu {

// `columns` is a multiple of four. A grouped convolution is several products of the same extents.
struct Extents {
  int rows;
  int columns;
  int depth;
  int products = 1;
};

// When the tiles are too few to fill the card, the depth is split too. Each split's sums wait here to be added.
struct PartialSums {
  float* data;  // [product][split][row][column]
  int splits;
  int rows;  // rounded up to whole patches
  int columns;

  __device__ __forceinline__ float* at(int split, int row, int column) const {
    return data + (Index{product_index() * splits + split} * rows + row) * columns + column;
  }
};

// An epilogue is called as epilogue(row, column, patch) for each finished patch that starts inside the output.
template <class A, class B, class Epilogue>
struct Product {
  A a;
  B b;
  Epilogue epilogue;
  Extents extents;
  PartialSums partial;
  int slices_per_split;
};

// blockIdx.x picks the tile, and blockIdx.y the split. Tiles go row by row, so neighbours share lines of A in L2.
template <class Tile, class A, class B, class Epilogue, template <class, int> class Staging = Stager>
struct BlockWork {
  using StagerA = Staging<A, Tile::kRowGroups>;
  using StagerB = Staging<B, Tile::kColumnGroups>;

  struct Slices {
    typename StagerA::Slice a;
    typename StagerB::Slice b;
  };

  const Product<A, B, Epilogue>& product;
  unsigned tiles_across = (product.extents.columns + Tile::kColumns - 1) / Tile::kColumns;
  int first_row = blockIdx.x / tiles_across * Tile::kRows;
  int first_column = blockIdx.x % tiles_across * Tile::kColumns;
  int first_slice = blockIdx.y * product.slices_per_split;
  int end_slice = min(first_slice + product.slices_per_split, (product.extents.depth + kSliceDepth - 1) / kSliceDepth);
  StagerA a{product.a, first_row};
  StagerB b{product.b, first_column};

  __device__ __forceinline__ void finish(const typename Tile::Sums& sums) const {
    if (product.partial.splits == 1) {
      for_each_patch(sums, product.epilogue);
      return;
    }
    for_each_patch(sums, [this](int row, int column, const Patch& patch) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) store(product.partial.at(blockIdx.y, row + i, column), patch[i]);
    });
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_patch(const typename Tile::Sums& sums, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < Tile::kPatchesDown; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kPatchesAcross; ++j) {
        const int row = first_row + Tile::row(i);
        const int column = first_column + Tile::column(j);
        if (row < product.extents.rows && column < product.extents.columns) visit(row, column, sums[i][j]);
      }
    }
  }
};

}  // namespace engine::gpu
