// The list of the probe's kernels, and the simplest of them.
#include "kernels/probe/workers.cuh"

namespace engine::gpu {
namespace {

// Limit: the cost of a launch.
__global__ void do_nothing() {}

void launch_nothing(const Call& call) { launch(call, do_nothing, {.threads = 1}); }

}  // namespace

ProbeKernels probe_kernels(const Target& target) {
  const Grid grid = fill_card(target);
  return {.workers = grid.blocks_x * grid.threads,
          .arithmetic = arithmetic_probes(target),
          .read = read_probe(),
          .copy = copy_probe(),
          .empty = {.op = "probe", .name = "empty kernel", .launch = launch_nothing}};
}

}  // namespace engine::gpu
