#include "tools/sweep/agenda.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "core/error.hpp"

namespace engine::sweep {
namespace {

using results::Configuration;

// A cloud instance or a container gets a new host name whenever it starts, so the name is no guide.
std::string hardware_of(const results::Machine& machine) {
  std::string text =
      fmt::format("{} usable cores of {} ({})", machine.cores.value_or(0), machine.cpu, machine.architecture);
  for (const results::Gpu& gpu : machine.gpus) text += ", " + gpu.name;
  return text;
}

std::string method_of(const results::Settings& settings) {
  std::string text =
      fmt::format("{} images of {}, --batch-size {}", settings.train_images, settings.dataset, settings.batch_size);
  if (settings.steps) text += fmt::format(" --steps {}", *settings.steps);
  for (const auto& [flag, value] : settings.flags)
    text += fmt::format(" {}{}{}", flag, value.empty() ? "" : " ", value);
  return text;
}

void require_same(const std::string& then, const std::string& now) {
  if (then == now) return;
  throw BadInput(fmt::format("it holds a sweep with {}; this one has {}. Choose another folder.", then, now));
}

}  // namespace

results::Machine as_stored(const Machine& machine) {
  results::Machine stored{.name = machine.host_name,
                          .host_name = machine.host_name,
                          .architecture = machine.architecture,
                          .cpu = machine.cpu_model,
                          .cores = machine.usable_cores,
                          .memory_bytes = machine.memory_bytes,
                          .operating_system = machine.os,
                          .engine_version = machine.engine_version,
                          .product = machine.product,
                          .instruction_set = machine.instruction_set};
  for (const GpuInfo& gpu : machine.cuda.gpus) {
    stored.gpus.push_back(
        {gpu.name, gpu.memory_bytes, gpu.compute_capability, "driver for CUDA " + machine.cuda.driver_cuda});
  }
  return stored;
}

bool is_same_run(const Configuration& left, const Configuration& right) {
  return std::tie(left.net, left.width, left.device) == std::tie(right.net, right.width, right.device);
}

results::Results continue_from(results::Results earlier, const results::Results& fresh) {
  require_same(hardware_of(earlier.machine), hardware_of(fresh.machine));
  require_same(method_of(earlier.settings), method_of(fresh.settings));
  std::vector<Configuration>& all = earlier.configurations;
  for (const Configuration& wanted : fresh.configurations) {
    const auto same = std::ranges::find_if(all, [&](const Configuration& run) { return is_same_run(run, wanted); });
    if (same != all.end()) {
      if (same->outcome == results::Outcome::kFailed) *same = wanted;
      continue;
    }
    // After the last of its net that is no wider, so that the tables stay in order.
    const auto before = std::ranges::find_if(all.rbegin(), all.rend(), [&](const Configuration& run) {
      return run.net == wanted.net && run.width <= wanted.width;
    });
    all.insert(before != all.rend() ? before.base() : std::ranges::find(all, wanted.net, &Configuration::net), wanted);
  }
  return earlier;
}

}  // namespace engine::sweep
