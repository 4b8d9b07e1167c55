// Measurements as JSON. The profiler's files share these parts.
#pragma once

#include "tools/bench/problems.hpp"
#include "tools/bench/table.hpp"
#include "tools/support/json_file.hpp"

namespace engine::bench {

// Each is null for what is empty.
Json to_json(const std::optional<Roofs>& roofs);
Json to_json(const std::optional<AccessCounts>& counts);

Json to_json(const std::vector<LineCounts>& lines);

// Four keys, to go among a kernel's others.
Json to_json(const std::optional<Pace>& pace);

Json to_json(const Contest& contest, const std::vector<std::string>& layers, const std::optional<Roofs>& roofs);

}  // namespace engine::bench
