// Reduction, rung 4: many blocks for each sum. Training uses this one.
//
// The kernel is that of rung 3, and only its grid changes. Each band's pixels are split among enough blocks to give
// every multiprocessor four. Blocks cannot wait for each other, so each stores its share, and the next launch adds the
// shares in a fixed order (channel_sums.cuh).
// Limit: memory bandwidth.
#include "kernels/norm/moments.cuh"

namespace engine::gpu {
namespace norm_rung_4 {

void launch_batch_norm(const Call& call) {
  const ChannelSums moments(call.problem, *call.target, call.workspace);  // chooses the splits
  launch_sum_moments(call, moments);
  launch_finish_and_normalise(call, moments);
}

}  // namespace norm_rung_4

void register_norm_many_blocks(Registry& registry) {
  for_each_storage(registry,
                   [&](auto) { register_reduction_rung(registry, "shifted_sums", norm_rung_4::launch_batch_norm); });
}

}  // namespace engine::gpu
