#include "tools/counts/by_line.hpp"

#include "tools/counts/source_line.hpp"

namespace engine {

AccessCounts total_of(const CountsByCode& counts) {
  AccessCounts total;
  for (const auto& [code, some] : counts) total += some;
  return total;
}

std::vector<LineCounts> by_source_line(const CountsByCode& counts) {
  std::vector<CodeAddress> codes;
  for (const auto& [code, some] : counts) codes.push_back(code);
  const std::map<CodeAddress, SourceLine> lines = find_source_lines(codes);

  std::map<SourceLine, AccessCounts> sums;
  for (const auto& [code, some] : counts) {
    sums[lines.contains(code) ? lines.at(code) : SourceLine{"unknown", 0}] += some;
  }
  std::vector<LineCounts> result;
  result.reserve(sums.size());
  for (const auto& [place, sum] : sums) result.push_back({place.file, place.line, sum});
  return result;
}

}  // namespace engine
