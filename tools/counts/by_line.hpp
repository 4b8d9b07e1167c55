// The emulator's counts, summed as a reader wants them.
#pragma once

#include <string>
#include <vector>

#include "kernels/emulator/report.hpp"

namespace engine {

struct LineCounts {
  std::string file;  // ours are given from the top of the project, and others by name; "unknown" has line 0
  int line = 0;
  AccessCounts counts;
};

AccessCounts total_of(const CountsByCode& counts);

// In order of file and line. Code from a toolkit header, kernels/common or ptx.cuh belongs to the line that called it.
std::vector<LineCounts> by_source_line(const CountsByCode& counts);

}  // namespace engine
