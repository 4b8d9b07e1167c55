#include "core/net.hpp"
#include "tools/program.hpp"

namespace {

using namespace engine;

Tensor small_net(const Scope& net, Tensor x, const NetOptions& options) {
  for (int stage = 0; stage < 3; ++stage) {
    const ConvOptions wider{.channels = options.width << stage, .kernel = 3, .padding = 1, .bias = false};
    x = batch_norm(net / "bn" / stage, conv(net / "conv" / stage, x, wider));
    x = max_pool(relu(x), {.kernel = 2});
  }
  return linear(net / "head", global_avg_pool(x), options.classes);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv,
                     {{.name = "SmallNet", .forward = small_net, .short_name = "small", .default_width = 16}});
}
