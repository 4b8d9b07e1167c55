#include "tools/cli/print_net.hpp"

#include "core/graph/trace.hpp"
#include "core/ops/batch_norm.hpp"
#include "core/ops/conv.hpp"
#include "core/ops/load_batch.hpp"
#include "tools/cli/console.hpp"

namespace engine::cli {
namespace {

std::string describe(const ConvSpec& conv) {
  if (conv.linear) {
    return fmt::format("Linear(in_features={}, out_features={}, bias={})", conv.input.c, conv.channels,
                       conv.bias ? "True" : "False");
  }
  std::string text = fmt::format("Conv2d({0}, {1}, kernel_size=({2}, {2}), stride=({3}, {3})", conv.input.c,
                                 conv.channels, conv.window.kernel, conv.window.stride);
  if (conv.window.padding > 0) text += fmt::format(", padding=({0}, {0})", conv.window.padding);
  if (conv.groups > 1) text += fmt::format(", groups={}", conv.groups);
  return text + (conv.bias ? ")" : ", bias=False)");
}

}  // namespace

void print_modules(const RunSpec& spec) {
  Graph graph;
  trace(graph, spec.net, spec.net_options, graph.add_value({stored_images_type(1).shape}));
  say("\n{}(", spec.net.name);
  for (const Node& node : graph.nodes) {
    if (const auto* conv = node.op_if<Conv>()) say("  ({}): {}", node.layer, describe(conv->spec));
    if (node.op_if<BatchNorm>()) say("  ({}): BatchNorm2d({})", node.layer, graph.type(node.inputs[0]).shape.c);
  }
  say(")\n`engine nets {}` adds the ops between these layers, and each one's shape and cost.\n", spec.net.name);
}

}  // namespace engine::cli
