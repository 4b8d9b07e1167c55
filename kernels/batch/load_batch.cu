// Makes a batch from the stored bytes: shuffled, cropped, flipped and normalised.
#include <cstdint>

#include "core/ops/load_batch.hpp"
#include "kernels/common/quad.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread makes one pixel: three bytes from three planes become one quad. All of an image's threads work out
// the same crop, which takes no longer than waiting for one of them to do it.
// Limit: latency, of the shuffle's chain of hashes and then of the loads that depend on it.
template <class T>
__global__ void load_batch(const std::uint8_t* stored_images, const std::int32_t* stored_labels,
                           const Progress* progress, T* x, std::int32_t* labels, Sampling sampling, Index stored_count,
                           Index batch) {
  const Index place = thread_in_grid() / kImagePixels;
  const auto pixel = static_cast<int>(thread_in_grid() % kImagePixels);
  if (place >= batch) return;
  const Crop crop = sampling.crop(*progress, place, stored_count);
  const int row = crop.source_row(pixel / kImageSide);
  const int column = crop.source_column(pixel % kImageSide);
  const bool inside = row >= 0 && row < kImageSide && column >= 0 && column < kImageSide;

  Quad<float> colour = {};
#pragma unroll
  for (int channel = 0; channel < kImageChannels; ++channel) {
    const Index source = crop.image * kImageBytes + (channel * kImageSide + row) * kImageSide + column;
    colour[channel] = normalise(channel, inside ? stored_images[source] : 0);
  }
  store(x + thread_in_grid() * kQuad, colour);
  if (pixel == 0) labels[place] = stored_labels[crop.image];
}

template <class T>
void launch_load_batch(const Call& call) {
  const auto& op = call.problem.as<LoadBatch>();
  launch(call, load_batch<T>, one_thread_each(op.batch * kImagePixels), call.input<std::uint8_t>(0),
         call.input<std::int32_t>(1), call.input<Progress>(2), call.output<T>(0), call.output<std::int32_t>(1),
         op.sampling, call.problem.inputs[0].shape.n, op.batch);
}

}  // namespace

void register_load_batch(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "load_batch", .name = "thread_per_pixel", .launch = launch_load_batch<T>});
  });
}

}  // namespace engine::gpu
