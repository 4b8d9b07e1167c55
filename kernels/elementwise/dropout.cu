// Dropout, which is its own gradient.
#include "core/ops/dropout.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread draws the mask of one quad and applies it. The step's position is read from memory, because a CUDA graph
// freezes arguments.
// Limit: the 64-bit multiplies of the random numbers.
template <class T>
__global__ void dropout(const T* x, const Progress* progress, T* y, ImageGrid grid, DropoutMask mask) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= grid.elements()) return;
  const auto [pixel, channel] = grid.quad_at(offset);
  Quad<float> quad = load(x + offset);
#pragma unroll
  for (int i = 0; i < kQuad; ++i)
    quad[i] *=
        mask.factor(*progress, pixel.image, (Index{channel + i} * grid.height() + pixel.y) * grid.width() + pixel.x);
  store(y + offset, quad);
}

template <class T>
void launch_dropout(const Call& call) {
  const Shape& shape = call.problem.inputs[0].shape;
  launch(call, dropout<T>, one_thread_each(quads_in(shape)), call.input<T>(0), call.input<Progress>(1),
         call.output<T>(0), ImageGrid(shape), call.problem.as<Dropout>().mask);
}

}  // namespace

void register_dropout(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "dropout", .name = "vectorized", .launch = launch_dropout<T>});
  });
}

}  // namespace engine::gpu
