// A linear layer's three passes are three matrix products. Where one needs an operand transposed, a transposed copy
// goes to the workspace first, so that the lower rungs need to know only one layout.
#include "kernels/gemm/plain_gemm.cuh"

#include "core/ops/conv.hpp"
#include "kernels/common/image_grid.cuh"
#include "kernels/common/rearrange.cuh"

namespace engine::gpu {
namespace {

// Each thread sums one column.
// Limit: too few threads. The reduction ladder does better.
__global__ void sum_columns(const float* matrix, float* sums, int rows, int columns) {
  const Index column = thread_in_grid();
  if (column >= columns) return;
  float sum = 0;
  for (Index row = 0; row < rows; ++row) sum += matrix[row * columns + column];
  sums[column] = sum;
}

}  // namespace

void launch_bias_grad(const Call& call) {
  if (call.output(1) == nullptr) return;
  const ImageGrid dy(call.problem.inputs[0].shape);
  launch(call, sum_columns, one_thread_each(dy.channels()), call.input(0), call.output(1), dy.pixels(), dy.channels());
}

// Padding channels are zero, so they can be multiplied like any others.
void launch_as_gemm(const Call& call, LaunchGemm multiply) {
  const ConvSpec& spec = call.problem.as<ConvOp>().spec;
  const int batch = checked_count(spec.input.pixels());
  const int inputs = checked_count(padded_channels(spec.input.c));
  const int outputs = checked_count(padded_channels(spec.channels));
  auto* transposed = static_cast<float*>(call.workspace);

  const std::string_view pass = call.problem.op->name();
  if (pass == "linear") {  // y = x times the weights' transpose
    launch_rearrange(call, call.input(1), transposing(outputs, inputs), transposed);
    multiply(call, {call.input(0), transposed, call.input(2), call.output(0), batch, outputs, inputs});
  } else if (pass == "linear_input_grad") {  // dx = dy times the weights
    multiply(call, {call.input(0), call.input(1), nullptr, call.output(0), batch, inputs, outputs});
  } else {  // dweights = dy's transpose times x
    launch_rearrange(call, call.input(0), transposing(batch, outputs), transposed);
    multiply(call, {transposed, call.input(1), nullptr, call.output(0), outputs, inputs, batch});
    launch_bias_grad(call);
  }
}

Index gemm_workspace_bytes(const Problem& problem, const Target& /*target*/) {
  const std::string_view pass = problem.op->name();
  return pass == "linear_input_grad" ? 0 : nhwc_layout().bytes(problem.inputs[pass == "linear" ? 1 : 0]);
}

}  // namespace engine::gpu
