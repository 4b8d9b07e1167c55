// Max-pooling over any window, and its gradient.
#include "core/ops/pool.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/pool/leader.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Each thread scans one window for four channels. Neighbouring threads take neighbouring channels, so loads coalesce.
// Limit: memory bandwidth.
template <class T>
__global__ void max_pool(const T* x, T* y, std::uint8_t* winners, ImageGrid input, ImageGrid output, Window window) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= output.elements()) return;
  const auto [pixel, channel] = output.quad_at(offset);
  const int top = pixel.y * window.stride - window.padding;
  const int left = pixel.x * window.stride - window.padding;

  // The part of the window that lies inside the image.
  const int first_row = max(0, -top);
  const int first_column = max(0, -left);
  const int end_row = min(window.kernel, input.height() - top);
  const int end_column = min(window.kernel, input.width() - left);

  Leader leader(-INFINITY, first_row * window.kernel + first_column);
  for (int row = first_row; row < end_row; ++row) {
    for (int column = first_column; column < end_column; ++column) {
      leader.challenge(load(x + input.offset({pixel.image, top + row, left + column}, channel)),
                       row * window.kernel + column);
    }
  }
  store(y + offset, leader.value);
  store(winners + offset, leader.tap);
}

// Each thread takes four channels of one input pixel, and gathers from the windows that it won.
// Scattering from the windows instead would need atomic adds wherever they overlap.
// Limit: memory bandwidth.
template <class T>
__global__ void max_pool_grad(const T* dy, const std::uint8_t* winners, T* dx, ImageGrid input, ImageGrid output,
                              Window window, Divisor stride) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= input.elements()) return;
  const auto [pixel, channel] = input.quad_at(offset);
  // The last window to cover this pixel, and the tap at which it does. Each earlier one does so a stride further on.
  const auto [last_y, first_row] = stride.divide(pixel.y + window.padding);
  const auto [last_x, first_column] = stride.divide(pixel.x + window.padding);

  Quad<float> sum = {};
  for (int y = last_y, row = first_row; row < window.kernel; --y, row += window.stride) {
    for (int x = last_x, column = first_column; column < window.kernel; --x, column += window.stride) {
      if (!output.contains(y, x)) continue;
      const Index source = output.offset({pixel.image, y, x}, channel);
      const Quad<float> gradient = load(dy + source);
      const Quad<std::uint8_t> winner = load_stored(winners + source);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) sum[i] += winner[i] == row * window.kernel + column ? gradient[i] : 0;
    }
  }
  store(dx + offset, sum);
}

template <class T>
void launch_max_pool(const Call& call) {
  const auto& op = call.problem.as<PoolOp>();
  launch(call, max_pool<T>, one_thread_each(quads_in(op.output())), call.input<T>(0), call.output<T>(0),
         call.output<std::uint8_t>(1), ImageGrid(op.input), ImageGrid(op.output()), op.window);
}

template <class T>
void launch_max_pool_grad(const Call& call) {
  const auto& op = call.problem.as<PoolOp>();
  launch(call, max_pool_grad<T>, one_thread_each(quads_in(op.input)), call.input<T>(0), call.input<std::uint8_t>(1),
         call.output<T>(0), ImageGrid(op.input), ImageGrid(op.output()), op.window, Divisor(op.window.stride));
}

}  // namespace

void register_max_pool(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "max_pool", .name = "window_scan", .launch = launch_max_pool<T>});
    registry.push_back(Implementation{.op = "max_pool_grad", .name = "gather", .launch = launch_max_pool_grad<T>});
  });
}

}  // namespace engine::gpu
