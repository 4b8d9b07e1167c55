#include "tools/report/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace engine::report {

std::string title_of(const Configuration& run) {
  return run.width ? fmt::format("{}, width {}", run.net, *run.width) : run.net;
}

Reading epoch_seconds(const Configuration& run) {
  if (!run.timing || run.timing->method == results::Method::kEmulated) return std::nullopt;
  return run.timing->seconds;
}

Reading speedup(const Results& machine, const Configuration& run) {
  const auto on_cpu = std::ranges::find_if(machine.configurations, [&](const Configuration& other) {
    return other.device == "cpu" && other.net == run.net && other.width == run.width;
  });
  if (!is_on_gpu(run) || on_cpu == machine.configurations.end()) return std::nullopt;
  const Reading cpu = epoch_seconds(*on_cpu);
  const Reading gpu = epoch_seconds(run);
  return cpu && gpu ? Reading(*cpu / *gpu) : std::nullopt;
}

Reading epoch_dollars(const Results& machine, const Configuration& run) {
  const Reading seconds = epoch_seconds(run);
  return seconds && machine.dollars_an_hour ? Reading(*seconds / 3600 * *machine.dollars_an_hour) : std::nullopt;
}

Reading epoch_joules(const Configuration& run) {
  const Reading seconds = epoch_seconds(run);
  return seconds && run.medians.gpu_watts ? Reading(*seconds * *run.medians.gpu_watts) : std::nullopt;
}

std::vector<const Configuration*> each_net_once(const Results& machine) {
  std::map<std::string, Index> smallest;
  for (const Configuration& run : machine.configurations) {
    Index& width = smallest.try_emplace(run.net, std::numeric_limits<Index>::max()).first->second;
    width = std::min(width, run.width.value_or(0));
  }
  std::vector<const Configuration*> runs;
  for (const Configuration& run : machine.configurations) {
    if (run.width.value_or(0) == smallest[run.net]) runs.push_back(&run);
  }
  return runs;
}

std::vector<const Configuration*> by_width(const Results& machine) {
  std::vector<const Configuration*> runs;
  for (const Configuration& run : machine.configurations) {
    if (run.width) runs.push_back(&run);
  }
  return runs;
}

Index too_large_width(const results::WidthLimit& limit) {
  return limit.too_large_width.value_or(std::min(limit.predicted_width, std::numeric_limits<Index>::max() - 1) + 1);
}

}  // namespace engine::report
