// A convolution's gradients are convolutions too, of rearranged tensors. The rearranged copies go to the workspace, so
// that one kernel of a lower rung serves all three passes.
//
// Both gradients undo a stride by spreading dy out, with zeros between its pixels. With a stride of 2, three quarters
// of their multiplications are then by zero. input_grad.cu and weight_grad.cuh have neither the zeros nor the copies.
#include "kernels/conv/plain_conv.cuh"

#include "kernels/common/rearrange.cuh"
#include "kernels/gemm/plain_gemm.cuh"

namespace engine::gpu {
namespace {

// A layer's sizes, with the padding channels, and the orders in which the passes need its tensors.
struct Layer {
  ConvSpec spec;
  ImageGrid x{spec.input};
  ImageGrid y{spec.output()};
  int images = checked_count(spec.input.n);
  Index inputs = x.channels();
  Index outputs = y.channels();
  int kernel = spec.window.kernel;
  int terms = checked_count(spec.window.taps() * inputs);

  Axis dy_images{images, Index{y.height()} * y.width() * outputs};
  Axis dy_rows{y.height(), y.width() * outputs, spec.window.stride};
  Axis dy_columns{y.width(), outputs, spec.window.stride};
  Axis dy_channels{outputs, 1};
  int spread_height = checked_count(dy_rows.spread_size());
  int spread_width = checked_count(dy_columns.spread_size());

  Index filter_elements() const { return outputs * terms; }
  Index spread_elements() const { return Index{images} * spread_height * spread_width * outputs; }
};

void forward(const Call& call, const Layer& layer, LaunchConv convolve) {
  auto* filter = static_cast<float*>(call.workspace);
  launch_rearrange(call, call.input(1), transposing(layer.outputs, layer.terms), filter);
  convolve(call, {.input = call.input(0),
                  .filter = filter,
                  .bias = call.input(2),
                  .output = call.output(0),
                  .images = layer.images,
                  .height = layer.x.height(),
                  .width = layer.x.width(),
                  .inputs = layer.x.channels(),
                  .filter_height = layer.kernel,
                  .filter_width = layer.kernel,
                  .stride = layer.spec.window.stride,
                  .padding = layer.spec.window.padding,
                  .output_height = layer.y.height(),
                  .output_width = layer.y.width(),
                  .outputs = layer.y.channels()});
}

// dx is dy convolved with the filter, turned half a circle, and with its inputs and outputs exchanged.
void input_grad(const Call& call, const Layer& layer, LaunchConv convolve) {
  auto* filter = static_cast<float*>(call.workspace);
  float* dy = filter + layer.filter_elements();
  const int taps = layer.spec.window.taps();
  checked_count(taps * layer.outputs);
  const float* last_tap = call.input(1) + (taps - 1) * layer.inputs;
  launch_rearrange(call, last_tap, {{{taps, -layer.inputs}, {layer.outputs, layer.terms}, {layer.inputs, 1}}}, filter);
  launch_rearrange(call, call.input(0), {{layer.dy_images, layer.dy_rows, layer.dy_columns, layer.dy_channels}}, dy);
  convolve(call, {.input = dy,
                  .filter = filter,
                  .bias = nullptr,
                  .output = call.output(0),
                  .images = layer.images,
                  .height = layer.spread_height,
                  .width = layer.spread_width,
                  .inputs = layer.y.channels(),
                  .filter_height = layer.kernel,
                  .filter_width = layer.kernel,
                  .stride = 1,
                  .padding = layer.kernel - 1 - layer.spec.window.padding,
                  .output_height = layer.x.height(),
                  .output_width = layer.x.width(),
                  .outputs = layer.x.channels()});
}

// dfilter is x convolved with dy, where each channel of x is an image, and the batch's images are its channels.
void weight_grad(const Call& call, const Layer& layer, LaunchConv convolve) {
  auto* dfilter = static_cast<float*>(call.workspace);
  float* dy = dfilter + layer.filter_elements();
  float* x = dy + layer.spread_elements();
  const int taps = layer.spec.window.taps();
  checked_count(layer.spread_elements() / layer.outputs);
  const Index area = Index{layer.x.height()} * layer.x.width();
  launch_rearrange(call, call.input(1),
                   {{{layer.inputs, 1}, {area, layer.inputs}, {layer.images, area * layer.inputs}}}, x);
  launch_rearrange(call, call.input(0), {{layer.dy_rows, layer.dy_columns, layer.dy_images, layer.dy_channels}}, dy);
  convolve(call, {.input = x,
                  .filter = dy,
                  .bias = nullptr,
                  .output = dfilter,
                  .images = layer.x.channels(),
                  .height = layer.x.height(),
                  .width = layer.x.width(),
                  .inputs = layer.images,
                  .filter_height = layer.spread_height,
                  .filter_width = layer.spread_width,
                  .stride = 1,
                  .padding = layer.spec.window.padding,
                  .output_height = layer.kernel,
                  .output_width = layer.kernel,
                  .outputs = layer.y.channels()});
  launch_rearrange(call, dfilter, {{{layer.outputs, 1}, {taps, layer.outputs}, {layer.inputs, taps * layer.outputs}}},
                   call.output(0));
  launch_bias_grad(call);
}

}  // namespace

void launch_as_plain_conv(const Call& call, LaunchConv convolve) {
  const std::string_view pass = call.problem.op->name();
  const auto launch_pass = pass == "conv" ? forward : pass == "conv_input_grad" ? input_grad : weight_grad;
  launch_pass(call, Layer{call.problem.as<ConvOp>().spec}, convolve);
}

Index plain_conv_workspace_bytes(const Problem& problem, const Target& /*target*/) {
  const Layer layer{problem.as<ConvOp>().spec};
  const std::string_view pass = problem.op->name();
  Index elements = layer.filter_elements();
  if (pass != "conv") elements += layer.spread_elements();
  if (pass == "conv_weight_grad") elements += layer.x.elements();
  return elements * Index{sizeof(float)};
}

}  // namespace engine::gpu
