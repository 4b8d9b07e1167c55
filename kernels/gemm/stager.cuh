// A stager is one thread's part in bringing an operand's slices into shared memory, and in reading them back.
#pragma once

#include "kernels/gemm/operand.cuh"
#include "kernels/ptx.cuh"

namespace engine::gpu {

template <class T>
__device__ __forceinline__ void start_copy(Quad<T>& slot, Source<T> source) {
  copy_async<sizeof(Quad<T>)>(&slot, source.address, source.present);
}

// A thread keeps to the same lines from start to end, so it looks them up once. Each slice costs it one more look-up.
template <class Operand, int Groups>
class Stager {
 public:
  using Element = typename Operand::Element;

  struct Slice {
    Quad<Element> quads[Groups][kGroupQuads];

    // `round` takes each quad of floats to the precision of the multiplier.
    template <class Round>
    __device__ __forceinline__ Patch patch(int group, int line_quad, int depth_quad, Round round) const {
      const Quad<Element>* first = &quads[group][Operand::slot(line_quad, depth_quad)];
      Patch as_stored;
#pragma unroll
      for (int i = 0; i < kQuad; ++i) as_stored[i] = round(convert<float>(first[i * Operand::kSpacing]));
      return Operand::orient(as_stored);
    }
  };

  __device__ __forceinline__ Stager(const Operand& operand, int first_line)
      : operand_(operand), share_(Operand::share(threadIdx.x)) {
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      lines_[group] = operand.line(first_line + group * kGroupLines + share_.line);
    }
  }

  // From global memory straight to shared memory, in the background. Needs sm_80.
  __device__ __forceinline__ void start_copying(int slice_index, Slice& slice) const {
    const auto depth = operand_.depth(slice_index * kSliceDepth + share_.depth);
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      start_copy(slice.quads[group][share_.slot], operand_.at(lines_[group], depth));
    }
  }

  // The same in two halves, by way of registers. Nothing waits for a fetch until its values are deposited.
  __device__ __forceinline__ void fetch(int slice_index) {
    const auto depth = operand_.depth(slice_index * kSliceDepth + share_.depth);
#pragma unroll
    for (int group = 0; group < Groups; ++group) fetched_[group] = operand_.at(lines_[group], depth).fetch();
  }

  __device__ __forceinline__ void deposit(Slice& slice) const {
#pragma unroll
    for (int group = 0; group < Groups; ++group) slice.quads[group][share_.slot] = fetched_[group];
  }

 private:
  const Operand& operand_;
  Share share_;
  typename Operand::Line lines_[Groups];
  Quad<Element> fetched_[Groups];
};

}  // namespace engine::gpu
