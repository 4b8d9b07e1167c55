// The weight gradient as a matrix product: (terms x output pixels) times (output pixels x output channels).
// The output is small and the depth is every pixel of the batch, so this is the pass that most needs splitting.
#pragma once

#include "kernels/conv/product_per_group.cuh"
#include "kernels/conv/receptive_fields.cuh"
#include "kernels/gemm/gemm.cuh"

namespace engine::gpu {

template <class T>
__device__ const Quad<T> quad_of_ones = {{one_of<T>(), one_of<T>(), one_of<T>(), one_of<T>()}};

// A bias is a weight whose input is always 1. With ones after the last column, the same product gives its gradient.
template <class T, class PixelOrder>
struct FieldsThenOnes {
  using Fields = ReceptiveFields<T, PixelOrder>;
  using Element = T;
  using Row = typename Fields::Row;

  struct Column {
    typename Fields::Column field;
    bool ones;
  };

  Fields fields;

  __device__ __forceinline__ Row row(int i) const { return fields.row(i); }
  __device__ __forceinline__ Column column(int j) const { return {fields.column(j), j == fields.terms.size()}; }

  // The ones run on past the last pixel, where the other operand is zero.
  __device__ __forceinline__ Source<T> at(Row row, Column column) const {
    const Source<T> field = fields.at(row, column.field);
    return {column.ones ? quad_of_ones<T>.values : field.address, column.ones || field.present};
  }
};

// A filter's input channels are its innermost, and here they run down a patch, so each column is stored as a quad.
struct StoreFilter {
  float* filter;
  float* bias;
  TapOrder terms;
  int group_outputs;

  __device__ __forceinline__ void operator()(int row, int column, const Patch& sums) const {
    const int output = product_index() * group_outputs + column;
    if (row == terms.size()) {
      store(bias + output, sums[0]);
      return;
    }
    const Term term = terms[row];
    if (!term.present) return;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      store(filter + (Index{output + j} * terms.taps() + term.tap) * terms.channels() + term.channel, sums.column(j));
    }
  }
};

// All of a weight gradient but the operand that holds dy.
template <class T, class PixelOrder>
struct WeightGradOfInput : ProductPerGroup {
  static Extents extents(const Problem& problem) {
    const ConvSpec& spec = problem.as<ConvOp>().spec;
    return {TapOrder(spec.window, spec.group_inputs()).size() + (spec.bias ? 1 : 0), padded_outputs(spec),
            PixelOrder(spec).size(), checked_count(spec.groups)};
  }

  static ColumnsAsLines<FieldsThenOnes<T, PixelOrder>> a(const Call& call) {
    const T* x = call.input<T>(call.inputs.size() - 1);
    return {{{x, call.problem.as<ConvOp>().spec}}};
  }

  static StoreFilter epilogue(const Call& call) {
    const ConvSpec& spec = call.problem.as<ConvOp>().spec;
    return {call.output(0), call.output(1), TapOrder(spec.window, spec.group_inputs()), padded_outputs(spec)};
  }
};

}  // namespace engine::gpu
