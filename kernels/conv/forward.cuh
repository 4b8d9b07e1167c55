// The forward pass as a matrix product: (output pixels x terms) times (terms x output channels).
#pragma once

#include "kernels/conv/product_per_group.cuh"
#include "kernels/conv/receptive_fields.cuh"
#include "kernels/gemm/gemm.cuh"

namespace engine::gpu {

// The filter with a row for each output channel, and its columns in TapOrder.
template <class T>
struct FilterRows : StoredView<T> {
  int outputs;
  TapOrder terms;

  __device__ __forceinline__ Stripe row(int i) const {
    return {Index{product_index() * outputs + i} * (terms.taps() * terms.channels()), i < outputs};
  }
  __device__ __forceinline__ Stripe column(int j) const {
    const Term term = terms[j];
    return {term.tap * terms.channels() + term.channel, term.present};
  }
};

// All of a forward pass but its epilogue.
template <class T, class PixelOrder>
struct ForwardOperands : ProductPerGroup {
  static Extents extents(const Problem& problem) {
    const ConvSpec& spec = problem.as<ConvOp>().spec;
    return {PixelOrder(spec).size(), padded_outputs(spec), TapOrder(spec.window, spec.group_inputs()).size(),
            checked_count(spec.groups)};
  }

  static RowsAsLines<ReceptiveFields<T, PixelOrder>> a(const Call& call) {
    return {{call.input<T>(0), call.problem.as<ConvOp>().spec}};
  }

  static RowsAsLines<FilterRows<T>> b(const Call& call) {
    const ConvSpec& spec = call.problem.as<ConvOp>().spec;
    return {{{call.input<T>(1)}, checked_count(spec.group_outputs()), {spec.window, spec.group_inputs()}}};
  }
};

}  // namespace engine::gpu
