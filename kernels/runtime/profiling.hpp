// What a profiler needs of a real GPU. In a build with no CUDA Toolkit, both throw Unavailable.
#pragma once

#include "core/device/device.hpp"

namespace engine::gpu {

// Records the stretches as one graph, with a time stamp between each and the next. The function that it returns replays
// them, waits, and gives the seconds of each.
std::function<std::vector<double>()> record_with_stamps(Device& device, std::span<const LaunchList> stretches);

// Runs the launches to their end, alone between cudaProfilerStart and cudaProfilerStop. Nsight records only those.
void run_for_profiler(Device& device, const LaunchList& launches);

}  // namespace engine::gpu
