#include "tools/bench/stopwatch.hpp"

#include "kernels/devices.hpp"

namespace engine::bench {

Stopwatch make_stopwatch(Device& device, std::vector<LaunchList> stretches) {
  if (device.kind() == DeviceKind::kGpu) return cuda_module(device.kind()).record_with_stamps(device, stretches);
  return [&device, stretches = std::move(stretches)] {
    std::vector<double> seconds;
    seconds.reserve(stretches.size());
    for (const LaunchList& stretch : stretches) seconds.push_back(device.time(stretch));
    return seconds;
  };
}

}  // namespace engine::bench
