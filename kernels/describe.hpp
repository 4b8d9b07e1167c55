#pragma once

#include <fmt/format.h>

#include <string>

#include "core/device/device.hpp"

namespace engine {

// How errors name a launch: its layer, its op, and the implementation.
inline std::string describe(const Launch& launch) {
  return fmt::format("{} ({}, kernel {})", launch.label, launch.implementation->op, launch.implementation->name);
}

}  // namespace engine
