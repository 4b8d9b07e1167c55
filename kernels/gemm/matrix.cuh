// The matrix products read their operands through views, so a matrix need not exist in memory to be multiplied.
//
// A view has `row(i)`, `column(j)` and `at(row, column)`, which finds the four elements from column j on; j is a
// multiple of four. Finding an element takes three calls so that the costly ones, the first two, can be shared.
// Any i and j may be asked for: beyond its edges, a matrix is zero.
#pragma once

#include "kernels/common/quad.cuh"

namespace engine::gpu {

// One launch may compute several products, one for each group of a convolution. Views and epilogues ask which.
__device__ __forceinline__ int product_index() { return static_cast<int>(blockIdx.z); }

// Where a quad is. One that is not present counts as zero, and its address must not be read.
template <class T>
struct Source {
  const T* address;
  bool present;

  __device__ __forceinline__ Quad<T> fetch() const { return present ? load_stored(address) : Quad<T>{}; }
};

// A row or a column of a view whose elements are all stored, in whatever order.
struct Stripe {
  Index offset;
  bool present;
};

template <class T>
struct StoredView {
  using Element = T;
  using Row = Stripe;
  using Column = Stripe;

  const T* data;

  __device__ __forceinline__ Source<T> at(Row row, Column column) const {
    return {data + row.offset + column.offset, row.present && column.present};
  }
};

// The matrices of all the products stand side by side, as the groups of an activation's channels do.
template <class T>
struct RowMajor : StoredView<T> {
  int rows;
  int columns;  // of one product
  int pitch;    // of them all

  __device__ __forceinline__ Stripe row(int i) const { return {Index{i} * pitch, i < rows}; }
  __device__ __forceinline__ Stripe column(int j) const { return {product_index() * columns + j, j < columns}; }
};

}  // namespace engine::gpu
