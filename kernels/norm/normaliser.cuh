// Batch norm's formula for four channels. The backward pass recomputes the ReLU's mask from x, and it must round
// exactly as the forward pass did, so both call this.
#pragma once

#include "kernels/common/quad.cuh"

namespace engine::gpu {

struct Normaliser {
  Quad<float> gamma;
  Quad<float> beta;
  Quad<float> mean;
  Quad<float> inverse_deviation;

  __device__ __forceinline__ Quad<float> standardise(Quad<float> x) const { return (x - mean) * inverse_deviation; }
  // The multiply-add is spelled out, which leaves the compiler nothing to fuse in one kernel and not in another.
  __device__ __forceinline__ Quad<float> operator()(Quad<float> x) const {
    return multiply_add(gamma, standardise(x), beta);
  }
};

// Where a Normaliser's vectors are stored.
struct NormVectors {
  const float* gamma;
  const float* beta;
  const float* mean;
  const float* inverse_deviation;

  __device__ __forceinline__ Normaliser at(int channel) const {
    return {load(gamma + channel), load(beta + channel), load(mean + channel), load(inverse_deviation + channel)};
  }
};

}  // namespace engine::gpu
