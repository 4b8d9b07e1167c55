#include "tools/counts/source_line.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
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
SourceLine parse_line(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::size_t top = text.rfind("/kernels/", colon);
  if (top == std::string::npos) top = text.rfind("/core/", colon);  // formulas that the CPU's kernels share
  const std::size_t start = top == std::string::npos ? 0 : top + 1;
  return {text.substr(start, colon - start), static_cast<int>(std::strtol(text.c_str() + colon + 1, nullptr, 10))};
}

struct Query {
  std::vector<CodeAddress> codes;
  std::vector<std::string> offsets;
};

void look_up(const std::string& file, const Query& query, std::map<CodeAddress, SourceLine>& lines) {
  std::vector<std::string> command = {"addr2line", "--addresses", "--inlines", "--exe", file};
  command.insert(command.end(), query.offsets.begin(), query.offsets.end());
  const ProcessResult result = run_process(command);
  if (!result.succeeded()) throw Unavailable(fmt::format("addr2line could not read {}: {}", file, result.output));

  // Each address is followed by its line, and then by the lines that this was inlined into.
  std::istringstream output(result.output);
  int answered = -1;
  for (std::string text; std::getline(output, text);) {
    if (text.starts_with("0x")) {
      ++answered;
    } else if (SourceLine line = parse_line(text); line.line > 0 && answered >= 0) {
      const auto [entry, is_new] = lines.emplace(query.codes.at(answered), line);
      if (!is_new && is_plumbing(entry->second.file)) entry->second = line;
    }
  }
}

}  // namespace

std::map<CodeAddress, SourceLine> find_source_lines(std::span<const CodeAddress> codes) {
  std::map<std::string, Query> queries;
  for (const CodeAddress code : codes) {
    Dl_info symbol;
    link_map* object = nullptr;
    if (dladdr1(code, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) continue;
    const std::string file = *object->l_name == '\0' ? own_program().string() : object->l_name;
    if (!std::filesystem::exists(file)) continue;
    queries[file].codes.push_back(code);
    queries[file].offsets.push_back(fmt::format("{:#x}", reinterpret_cast<std::uintptr_t>(code) - object->l_addr));
  }
  std::map<CodeAddress, SourceLine> lines;
  for (const auto& [file, query] : queries) look_up(file, query, lines);
  return lines;
}

}  // namespace engine
