// RegNet's 3x3 convolution, in groups of 8 channels.
//
// Each thread computes half a group for a strip of pixels (strip_conv.cuh). That is a 4x4 tile in registers, so a quad
// of weights from shared memory feeds 16 multiply-adds, and a quad of inputs up to 48.
// Limit: memory bandwidth and the rate of multiply-adds about equally, at 72 for each value read and written.
#include "kernels/grouped/strip_passes.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

struct GroupOfEight {
  static constexpr int kSize = 8;
  static constexpr int kMembers = kQuad;

  static constexpr int rows_at_once(int /*kernel*/) { return 1; }  // which is 96 sums already
  static constexpr int source(int channel, int member) { return channel / kSize * kSize + member; }
  static constexpr Quad<float> spread(Quad<float> quad, int member) { return four_of(quad[member % kQuad]); }
};

}  // namespace

void register_groups_of_8(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) { StripPasses<T, GroupOfEight, 3>::add_to(registry, "groups_of_8"); });
}

}  // namespace engine::gpu
