#include "kernels/diagnosis.hpp"

#include <fmt/format.h>

namespace engine::gpu {
namespace {

constexpr std::string_view kAlternatives = "--device cpu and --device emu need no GPU.";

int major_of(int version) { return version / 1000; }

}  // namespace

std::string format_version(int version) { return fmt::format("{}.{}", major_of(version), version % 1000 / 10); }

std::string explain_missing_driver() { return fmt::format("no NVIDIA driver is installed. {}", kAlternatives); }

std::optional<std::string> diagnose(const Installation& installation, int index) {
  const auto& [runtime_version, driver_version, start_error, device_count] = installation;
  if (driver_version == 0) return explain_missing_driver();
  // A driver runs programs from any toolkit of its own major version.
  if (major_of(driver_version) < major_of(runtime_version)) {
    return fmt::format(
        "the NVIDIA driver is too old: it supports CUDA {}, and this program needs CUDA {}.0 or later. "
        "Update the driver. {}",
        format_version(driver_version), major_of(runtime_version), kAlternatives);
  }
  if (!start_error.empty()) return fmt::format("CUDA could not start: {}. {}", start_error, kAlternatives);
  if (device_count == 0) {
    return fmt::format("the NVIDIA driver found no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES. {}", kAlternatives);
  }
  if (index < 0 || index >= device_count) {
    return fmt::format("--device gpu:{} does not exist: the last GPU here is gpu:{}.", index, device_count - 1);
  }
  return std::nullopt;
}

std::string explain_unsupported_card(const std::string& name, int compute_capability, int runtime_version) {
  const bool dropped_by_toolkit = compute_capability < 75 && major_of(runtime_version) >= 13;
  return fmt::format(
      "the {0} (sm_{1}) is not supported by this build. Build again with {2}-DCMAKE_CUDA_ARCHITECTURES={1}.", name,
      compute_capability, dropped_by_toolkit ? "CUDA Toolkit 12 and " : "");
}

}  // namespace engine::gpu
