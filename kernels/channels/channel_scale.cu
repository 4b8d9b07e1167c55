// Scaling each channel of each image, and the gradient of the scales. A block takes a band of one image.
#include "kernels/common/band.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread loads four scales once, and applies them to its share of the image.
// Limit: memory bandwidth.
template <class T>
__global__ void channel_scale(const T* __restrict__ x, const T* __restrict__ scales, T* __restrict__ y,
                              const PixelRows rows, int area) {
  if (band_channel() >= rows.pitch) return;
  const Quad<float> scale = load(scales + rows.offset(blockIdx.y, band_channel()));
  rows.for_each_in_image(area, [&](Index offset) { store(y + offset, load(x + offset) * scale); });
}

// Each thread sums dy x for four channels of its share of the image, and the block adds the shares.
// Limit: memory bandwidth.
template <class T>
__global__ void channel_scale_grad(const T* __restrict__ dy, const T* __restrict__ x, T* __restrict__ dscales,
                                   const PixelRows rows, int area) {
  const bool inside = band_channel() < rows.pitch;
  Quad<float> sum[1] = {};
  if (inside) {
    rows.for_each_in_image(area,
                           [&](Index offset) { sum[0] = multiply_add(load(dy + offset), load(x + offset), sum[0]); });
  }
  const auto total = sum_over_rows(sum);
  if (inside && band_row() == 0) store(dscales + rows.offset(blockIdx.y, band_channel()), total(0));
}

template <class T>
void launch_channel_scale(const Call& call) {
  const Shape& x = call.problem.inputs[0].shape;
  launch(call, channel_scale<T>, band_grid(x.c, x.n), call.input<T>(0), call.input<T>(1), call.output<T>(0),
         PixelRows(x), checked_count(x.h * x.w));
}

template <class T>
void launch_channel_scale_grad(const Call& call) {
  const Shape& x = call.problem.inputs[0].shape;
  launch(call, channel_scale_grad<T>, band_grid<1>(x.c, x.n), call.input<T>(0), call.input<T>(1), call.output<T>(0),
         PixelRows(x), checked_count(x.h * x.w));
}

}  // namespace

void register_channel_scale(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(
        Implementation{.op = "channel_scale", .name = "block_per_image", .launch = launch_channel_scale<T>});
    registry.push_back(
        Implementation{.op = "channel_scale_grad", .name = "block_per_image", .launch = launch_channel_scale_grad<T>});
  });
}

}  // namespace engine::gpu
