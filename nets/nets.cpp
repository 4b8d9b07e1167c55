#include "nets/nets.hpp"

#include <fmt/format.h>

#include <array>
#include <string>

#include "core/error.hpp"
#include "core/nearest_name.hpp"
#include "core/text.hpp"

namespace engine {

std::span<const Net> all_nets() {
  static constexpr std::array kNets{
      // At the usual rate of 0.1, a wide NaiveNet falls back to chance within 100 steps.
      Net{"NaiveNet", naive_net, "naive", /*default_width=*/6, /*default_learning_rate=*/0.01F},
      Net{"RegNetX_200MF", regnet_x_200mf, "regnet"},
      Net{"ResNet18", resnet18},
      Net{"PreActResNet18", preact_resnet18},
      Net{"SENet18", senet18},
      Net{"ResNeXt29_2x64d", resnext29_2x64d},
      Net{"VGG19", vgg19},
      Net{"GoogLeNet", googlenet},
      Net{"DenseNet121", densenet121},
      Net{"DPN92", dpn92},
      Net{"MobileNet", mobilenet},
      Net{"MobileNetV2", mobilenet_v2},
      Net{"EfficientNetB0", efficientnet_b0},
      Net{"ShuffleNetG2", shufflenet_g2},
      Net{"ShuffleNetV2", shufflenet_v2},
  };
  return kNets;
}

const Net& find_net(std::string_view name) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> short_names;
  for (const Net& net : all_nets()) {
    const bool is_short_name = !net.short_name.empty() && equal_ignoring_case(name, net.short_name);
    if (is_short_name || equal_ignoring_case(name, net.name)) return net;
    names.push_back(net.name);
    if (!net.short_name.empty()) short_names.push_back(net.short_name);
  }
  std::string nearest = did_you_mean(name, names);
  if (nearest.empty()) nearest = did_you_mean(name, short_names);
  throw BadInput(fmt::format("there is no net called {}.{}\nThe nets: {}.", name, nearest, fmt::join(names, ", ")));
}

}  // namespace engine
