#include "tools/support/columns.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace engine {
namespace {

// In characters, not bytes.
std::size_t length_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::vector<std::string> align_columns(const std::vector<Cells>& rows, std::string_view sides) {
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows.front().size());
  const auto runs_on = [&](const Cells& row, std::size_t at) {
    return row.size() < widths.size() && at + 1 == row.size();
  };
  for (const Cells& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      if (!runs_on(row, at)) widths.at(at) = std::max(widths.at(at), length_of(printable(row[at])));
    }
  }
  std::vector<std::string> lines;
  for (const Cells& row : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t at = 0; at < row.size(); ++at) {
      const std::string text = printable(row[at]);
      const std::string gap(runs_on(row, at) ? 0 : widths[at] - length_of(text), ' ');
      line += "  ";
      line += at < sides.size() && sides[at] == 'r' ? gap + text : text + gap;
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

std::string to_table(const std::vector<Cells>& rows, std::string_view sides) {
  std::string text;
  for (const std::string& line : align_columns(rows, sides)) text += line + '\n';
  return text;
}

}  // namespace engine
