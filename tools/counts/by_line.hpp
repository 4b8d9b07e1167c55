// The emulator's counts, summed as a reader wants them.
#pragma once

#include <string>
#include <vector>

#include "kernels/counts.hpp"

namespace engine {

struct LineCounts {
  std::string file;  // as in SourceLine; "unknown", with line 0, in a program whose debug information was stripped
  int line = 0;
  AccessCounts counts;
};

AccessCounts total_of(const CountsByCode& counts);

// In order of file and line. Throws Unavailable if addr2line cannot be run.
std::vector<LineCounts> by_source_line(const CountsByCode& counts);

}  // namespace engine
