#include "tools/counts/by_line.hpp"

#include <algorithm>
#include <optional>

namespace engine {
namespace {

// What follows the last `folder` in the path, if it has one.
std::optional<std::string_view> after_last(std::string_view path, std::string_view folder) {
  const std::size_t at = path.rfind(folder);
  if (at == path.npos) return std::nullopt;
  return path.substr(at + folder.size());
}

// The build reaches our own headers through a folder named include too.
bool is_library_header(std::string_view path) {
  const std::optional<std::string_view> name = after_last(path, "/include/");
  return name && !name->starts_with("kernels/") && !name->starts_with("core/");
}

bool is_helper(const SourceLine& frame) {
  const std::string path = '/' + frame.file;
  return is_library_header(path) || after_last(path, "/kernels/common/") || path.ends_with("/ptx.cuh");
}

std::string short_name(const std::string& file) {
  const std::string path = '/' + file;
  // core/ has formulas that the CPU's kernels share.
  for (const std::string_view top : {"/kernels/", "/core/"}) {
    const std::size_t at = path.rfind(top);
    if (at != path.npos && !is_library_header(path)) return path.substr(at + 1);
  }
  return path.substr(path.rfind('/') + 1);
}

SourceLine line_to_show(const CallStack& stack) {
  if (stack.empty()) return {"unknown", 0};
  const SourceLine& frame = *std::find_if_not(stack.begin(), stack.end() - 1, is_helper);
  return {short_name(frame.file), frame.line};
}

}  // namespace

AccessCounts total_of(const CountsByCode& counts) {
  AccessCounts total;
  for (const auto& [stack, some] : counts) total += some;
  return total;
}

std::vector<LineCounts> by_source_line(const CountsByCode& counts) {
  std::map<SourceLine, AccessCounts> sums;
  for (const auto& [stack, some] : counts) sums[line_to_show(stack)] += some;
  std::vector<LineCounts> result;
  result.reserve(sums.size());
  for (const auto& [place, sum] : sums) result.push_back({place.file, place.line, sum});
  return result;
}

}  // namespace engine
