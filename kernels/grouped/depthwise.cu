// Depthwise convolution, 3x3 and 5x5: each channel has a filter of its own, and meets no other channel.
//
// Each thread computes four channels of a strip of pixels (strip_conv.cuh).
// Limit: memory bandwidth, at only 9 or 25 multiply-adds for each value read and written.
#include "kernels/grouped/strip_passes.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

template <class T>
struct GroupOfOne {
  static constexpr int kSize = 1;
  static constexpr int kMembers = 1;

  // Widening takes registers too, and with them a whole 5x5 filter would spill.
  static constexpr int rows_at_once(int kernel) { return kernel > 3 && sizeof(T) < sizeof(float) ? 1 : kernel; }
  static constexpr int source(int channel, int /*member*/) { return channel; }
  static constexpr Quad<float> spread(Quad<float> quad, int /*member*/) { return quad; }
};

}  // namespace

void register_depthwise(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) { StripPasses<T, GroupOfOne<T>, 3, 5>::add_to(registry, "depthwise"); });
}

}  // namespace engine::gpu
