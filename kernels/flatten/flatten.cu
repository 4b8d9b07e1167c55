// Flattening puts channels outermost and NHWC has them innermost, so both directions transpose each image.
//
// Each thread gathers one quad of the output: the writes coalesce, and the reads do not.
// Limit: the launch itself. Nets flatten only once their images are tiny.
#include "core/ops/flatten.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

struct Flattening {
  ImageGrid images;
  ImageGrid flat;
  Divisor area;
  int channels;  // without the padding

  explicit Flattening(const FlattenOp& op)
      : images(op.image), flat(op.flat()), area(op.image.h * op.image.w), channels(checked_count(op.image.c)) {}
};

template <class T>
__global__ void flatten(const T* x, T* y, Flattening shapes) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= shapes.flat.elements()) return;
  const auto [pixel, feature] = shapes.flat.quad_at(offset);
  Quad<T> quad = {};
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const auto [channel, position] = shapes.area.divide(feature + i);
    if (channel < shapes.channels) quad[i] = x[shapes.images.offset({pixel.image, 0, position}, channel)];
  }
  store(y + offset, quad);
}

template <class T>
__global__ void flatten_grad(const T* dy, T* dx, Flattening shapes) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= shapes.images.elements()) return;
  const auto [pixel, channel] = shapes.images.quad_at(offset);
  const int position = pixel.y * shapes.images.width() + pixel.x;
  Quad<T> quad = {};
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const int feature = (channel + i) * shapes.area.value() + position;
    if (channel + i < shapes.channels) quad[i] = dy[shapes.flat.offset({pixel.image, 0, 0}, feature)];
  }
  store(dx + offset, quad);
}

template <class T, void (*Kernel)(const T*, T*, Flattening)>
void launch_flattening(const Call& call) {
  launch(call, Kernel, one_thread_each(quads_in(call.problem.outputs[0].shape)), call.input<T>(0), call.output<T>(0),
         Flattening(call.problem.as<FlattenOp>()));
}

}  // namespace

void register_flatten(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "flatten", .name = "gather", .launch = launch_flattening<T, flatten<T>>});
    registry.push_back(
        Implementation{.op = "flatten_grad", .name = "gather", .launch = launch_flattening<T, flatten_grad<T>>});
  });
}

}  // namespace engine::gpu
