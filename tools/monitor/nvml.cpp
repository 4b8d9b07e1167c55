#include "tools/monitor/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdint>

#include "core/error.hpp"
#include "tools/monitor/nvml_types.hpp"

namespace engine::monitor {

using namespace nvml;

template <class... Arguments>
int Nvml::call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_.get(), name));
  return function != nullptr ? function(arguments...) : kFunctionNotFound;
}

template <class... Selectors>
Reading Nvml::read_number(const char* name, Selectors... selectors) const {
  unsigned value = 0;
  return call(name, card_, selectors..., &value) == kSuccess ? Reading(value) : std::nullopt;
}

void Nvml::require(int status, std::string_view action) const {
  if (status == kSuccess) return;
  const auto describe = reinterpret_cast<const char* (*)(int)>(dlsym(library_.get(), "nvmlErrorString"));
  throw Unavailable(
      fmt::format("NVML could not {}: {}", action, describe != nullptr ? describe(status) : "a function is missing"));
}

Nvml::Nvml(const std::string& library, const std::string& uuid) {
  // CUDA may use the same library, so it stays mapped.
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) throw Unavailable(fmt::format("NVML could not be loaded: {}", dlerror()));
  library_.reset(handle, dlclose);
  require(call("nvmlInit_v2"), "start");
  shut_down_.reset(handle, [this](void*) { call("nvmlShutdown"); });
  require(call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &card_), "find " + uuid);
}

void Nvml::read_levels(Sample& sample) const {
  Measures& measures = sample.measures;
  if (Memory memory; call("nvmlDeviceGetMemoryInfo_v2", card_, &memory) == kSuccess && memory.total > 0) {
    measures.gpu_memory_bytes = static_cast<double>(memory.used);
    measures.gpu_memory_percent = 100 * static_cast<double>(memory.used) / static_cast<double>(memory.total);
  }
  measures.gpu_celsius = read_number("nvmlDeviceGetTemperature", kCoreSensor);
  measures.gpu_clock_mhz = read_number("nvmlDeviceGetClockInfo", kMultiprocessorClock);
  measures.gpu_memory_clock_mhz = read_number("nvmlDeviceGetClockInfo", kMemoryClock);
  if (std::uint64_t bits = 0; call("nvmlDeviceGetCurrentClocksThrottleReasons", card_, &bits) == kSuccess) {
    std::vector<std::string>& reasons = sample.throttling.emplace();
    for (const auto& [mask, reason] : kThrottleReasons) {
      if ((bits & mask) != 0) reasons.emplace_back(reason);
    }
  }
}

void Nvml::read_averages(Measures& measures) const {
  if (Utilisation rates; call("nvmlDeviceGetUtilizationRates", card_, &rates) == kSuccess) {
    measures.gpu_percent = rates.gpu;
    measures.gpu_bandwidth_percent = rates.memory;
  }
  if (const Reading milliwatts = read_number("nvmlDeviceGetPowerUsage")) measures.gpu_watts = *milliwatts / 1000;
}

// Only the count is used. In a container NVML gives the host's process numbers, among which ours cannot be found.
std::optional<Index> Nvml::other_processes() const {
  constexpr unsigned kMostProcesses = 256;
  std::vector<ProcessRecord> entries(kMostProcesses);
  unsigned count = kMostProcesses;
  const int status = call("nvmlDeviceGetComputeRunningProcesses_v3", card_, &count, entries.data());
  // A list that lacks even this process hides the others too.
  return status == kSuccess && count > 0 ? std::optional(Index{count} - 1) : std::nullopt;
}

}  // namespace engine::monitor
