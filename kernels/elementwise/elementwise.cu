// Ops that treat each element alone. All but sigmoid turn zeros into zero, so their padding needs no special care.
#include <utility>

#include "kernels/common/divisor.cuh"
#include "kernels/common/quad.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// Asked this way round, the comparison lets NaN through.
struct Rectify {
  constexpr float operator()(float x) const { return x <= 0 ? 0 : x; }
};

struct RectifyGrad {
  constexpr float operator()(float dy, float y) const { return y <= 0 ? 0 : dy; }
};

struct Sum {
  constexpr float operator()(float a, float b) const { return a + b; }
};

struct SumRectifyGrad {
  constexpr float operator()(float dy, float more_dy, float y) const { return RectifyGrad{}(dy + more_dy, y); }
};

struct Multiply {
  constexpr float operator()(float a, float b) const { return a * b; }
};

// Where the exponential overflows, the quotient is the zero that it should be.
__device__ __forceinline__ float logistic(float x) { return 1 / (1 + expf(-x)); }

struct LogisticGrad {
  constexpr float operator()(float dy, float y) const { return dy * y * (1 - y); }
};

struct SelfGate {
  __device__ __forceinline__ float operator()(float x) const { return x * logistic(x); }
};

struct SelfGateGrad {
  __device__ __forceinline__ float operator()(float dy, float x) const {
    const float gate = logistic(x);
    return dy * gate * (1 + x * (1 - gate));
  }
};

template <class Function, class... Quads>
__device__ __forceinline__ Quad<float> apply_to_quads(Function function, Quads... quads) {
  return {{function(quads[0]...), function(quads[1]...), function(quads[2]...), function(quads[3]...)}};
}

// Each thread computes one quad, with one wide load from each input.
// Limit: memory bandwidth. Only fusing the op into its neighbour can lift that.
template <class Function, class T, class... Inputs>
__global__ void elementwise(Index elements, T* output, const Inputs*... inputs) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset < elements) store(output + offset, apply_to_quads(Function{}, load(inputs + offset)...));
}

// The same, but it has to know its channels: the sigmoid of the padding would be a half.
template <class T>
__global__ void sigmoid(Index elements, int channels, T* y, const T* x) {
  const Index offset = thread_in_grid() * kQuad;
  if (offset >= elements) return;
  const auto channel = static_cast<int>(offset % padded_channels(channels));
  Quad<float> quad = load(x + offset);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) quad[i] = channel + i < channels ? logistic(quad[i]) : 0;
  store(y + offset, quad);
}

template <class Function, class T, class... Inputs>
void launch_elementwise(const Call& call) {
  const Index elements = nhwc_layout().elements(call.problem.outputs[0]);
  [&]<std::size_t... Positions>(std::index_sequence<Positions...>) {
    launch(call, elementwise<Function, T, Inputs...>, one_thread_each(elements / kQuad), elements, call.output<T>(0),
           call.input<T>(Positions)...);
  }(std::index_sequence_for<Inputs...>{});
}

template <class T>
void launch_sigmoid(const Call& call) {
  const TensorType& type = call.problem.outputs[0];
  const Index elements = nhwc_layout().elements(type);
  launch(call, sigmoid<T>, one_thread_each(elements / kQuad), elements, checked_count(type.shape.c), call.output<T>(0),
         call.input<T>(0));
}

}  // namespace

void register_elementwise(Registry& registry) {
  const auto add = [&](std::string_view op, void (*launcher)(const Call&)) {
    registry.push_back(Implementation{.op = op, .name = "vectorized", .launch = launcher});
  };
  for_each_storage(registry, [&]<class T>(T) {
    add("relu", launch_elementwise<Rectify, T, T>);
    add("relu_grad", launch_elementwise<RectifyGrad, T, T, T>);
    add("add", launch_elementwise<Sum, T, T, T>);
    add("add_relu_grad", launch_elementwise<SumRectifyGrad, T, T, T, T>);
    add("mul", launch_elementwise<Multiply, T, T, T>);
    add("sigmoid", launch_sigmoid<T>);
    add("sigmoid_grad", launch_elementwise<LogisticGrad, T, T, T>);
    add("swish", launch_elementwise<SelfGate, T, T>);
    add("swish_grad", launch_elementwise<SelfGateGrad, T, T, T>);
  });
}

}  // namespace engine::gpu
