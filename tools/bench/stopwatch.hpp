// Timing stretches of launches, again and again.
#pragma once

#include "core/device/device.hpp"

namespace engine::bench {

// Runs every stretch once, in order, and gives the seconds of each.
using Stopwatch = std::function<std::vector<double>()>;

// On a GPU they become one graph with time stamps inside it, so the host's work in launching them is never counted.
Stopwatch make_stopwatch(Device& device, std::vector<LaunchList> stretches);

}  // namespace engine::bench
