// Filling the card when a pass has too few tiles: several blocks divide one tile's loop between them. Where that loop
// is a sum, each block stores its own part, and a second launch adds the parts in order. Atomic adds would save that
// launch, but their order, and so the rounding, would change from run to run.
#pragma once

#include "kernels/cuda.cuh"

namespace engine::gpu::direct {

// How many blocks should divide each tile's `iterations`, for the launch to end soonest.
int choose_splits(Index tiles, Index iterations, int blocks_per_sm, const Target& target);

// Where the blocks of a weight gradient store. With one split, that is the op's own outputs.
struct PartialGradients {
  float* filter;
  float* bias;   // may be null
  Index stride;  // from one split's to the next
};

Index partial_gradients_bytes(const Problem& problem, int splits);
PartialGradients partial_gradients(const Call& call, int splits);  // at the start of the workspace
void sum_partial_gradients(const Call& call, int splits);

}  // namespace engine::gpu::direct
