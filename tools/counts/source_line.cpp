#include "tools/counts/source_line.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "core/error.hpp"
#include "tools/support/process.hpp"

namespace engine {
namespace {

bool is_plumbing(std::string_view file) {
  constexpr std::array kPlaces = {"/include/c++/", "kernels/emulator/", "kernels/lab/", "kernels/common/", "ptx.cuh"};
  return std::ranges::any_of(kPlaces, [&](std::string_view place) { return file.find(place) != file.npos; });
}

// addr2line prints FILE:LINE, or ??:0, and sometimes a remark after it.
SourceLine parse_line(std::string text, const std::string& folder) {
  if (text.starts_with(folder)) text.erase(0, folder.size());
  const std::size_t colon = text.rfind(':');
  std::size_t top = text.rfind("/kernels/", colon);
  if (top == std::string::npos) top = text.rfind("/core/", colon);  // formulas that the CPU's kernels share
  const std::size_t start = top == std::string::npos ? 0 : top + 1;
  return {text.substr(start, colon - start), static_cast<int>(std::strtol(text.c_str() + colon + 1, nullptr, 10))};
}

struct Query {
  std::vector<CodeAddress> codes;
  std::vector<std::uintptr_t> offsets;
};

}  // namespace

std::vector<SourceLine> find_source_lines(const std::filesystem::path& file, std::span<const std::uintptr_t> offsets) {
  std::vector<std::string> command = {"addr2line", "--addresses", "--inlines", "--exe", file};
  for (const std::uintptr_t offset : offsets) command.push_back(fmt::format("{:#x}", offset));
  const ProcessResult result = run_process(command);
  if (!result.succeeded())
    throw Unavailable(fmt::format("addr2line could not read {}: {}", file.string(), result.output));

  // Each address is followed by its line, and then by the lines that this was inlined into.
  const std::string folder = std::filesystem::canonical(file).remove_filename();
  std::vector<SourceLine> lines;
  std::istringstream output(result.output);
  for (std::string text; std::getline(output, text);) {
    if (text.starts_with("0x")) {
      lines.emplace_back();
    } else if (const SourceLine line = parse_line(text, folder); line.line > 0 && !lines.empty()) {
      if (lines.back().line == 0 || is_plumbing(lines.back().file)) lines.back() = line;
    }
  }
  lines.resize(offsets.size());
  return lines;
}

std::map<CodeAddress, SourceLine> find_source_lines(std::span<const CodeAddress> codes) {
  std::map<std::string, Query> queries;
  for (const CodeAddress code : codes) {
    Dl_info symbol;
    link_map* object = nullptr;
    if (dladdr1(code, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) continue;
    const std::string file = *object->l_name == '\0' ? own_program().string() : object->l_name;
    if (!std::filesystem::exists(file)) continue;
    queries[file].codes.push_back(code);
    queries[file].offsets.push_back(reinterpret_cast<std::uintptr_t>(code) - object->l_addr);
  }
  std::map<CodeAddress, SourceLine> lines;
  for (const auto& [file, query] : queries) {
    const std::vector<SourceLine> found = find_source_lines(file, query.offsets);
    for (std::size_t at = 0; at < found.size(); ++at) {
      if (found[at].line > 0) lines.emplace(query.codes[at], found[at]);
    }
  }
  return lines;
}

}  // namespace engine
