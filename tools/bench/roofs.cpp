#include "tools/bench/roofs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/probe/limits.hpp"

namespace engine::bench {

std::optional<Roofs> measure_roofs(Device& device) {
  if (device.kind() == DeviceKind::kEmulator) return std::nullopt;
  constexpr Index kBeyondTheCache = Index{256} << 20;
  Prober prober(device, {.trials = 5, .seconds_each = 0.005});
  Roofs roofs;
  for (const ArithmeticProbe& probe : prober.kernels().arithmetic) {
    if (probe.precision == "fp32") roofs.fp32_flops_per_second = prober.flops_per_second(probe).best;
    if (probe.precision == "tf32") roofs.tf32_flops_per_second = prober.flops_per_second(probe).best;
  }
  const Index bytes = std::min(kBeyondTheCache, device.free_bytes() / 2);
  roofs.bytes_per_second = std::max(prober.read_bandwidth(bytes).best, prober.copy_bandwidth(bytes).best);
  roofs.launch_seconds = prober.launch_latency(Launching::kRecorded).best;
  return roofs;
}

std::string to_string(const Roofs& roofs) {
  const std::optional<double> tf32 = roofs.tf32_flops_per_second;
  return fmt::format("{:.0f} GFLOP/s in fp32{}; {:.1f} GB/s; {:.2f} us a launch", roofs.fp32_flops_per_second / 1e9,
                     tf32 ? fmt::format(" and {:.0f} in tf32", *tf32 / 1e9) : "", roofs.bytes_per_second / 1e9,
                     roofs.launch_seconds * 1e6);
}

Pace pace_of(Index flops, Index bytes, double seconds, Precision precision, const Roofs& roofs) {
  const double fp32 = roofs.fp32_flops_per_second;
  const double peak = precision == Precision::kTf32 ? roofs.tf32_flops_per_second.value_or(fp32) : fp32;
  const monitor::Bound bound = monitor::bound_of(flops, bytes, {peak, roofs.bytes_per_second, roofs.launch_seconds});
  return {static_cast<double>(flops) / seconds, static_cast<double>(bytes) / seconds, bound.limit,
          bound.seconds / seconds};
}

}  // namespace engine::bench
