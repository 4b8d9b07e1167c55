// The tables, for a terminal.
#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "tools/report/tables.hpp"
#include "tools/support/columns.hpp"

namespace engine::report {
namespace {

std::string shorten(const Cell& cell) {
  const std::string text = cell.text == kNotAvailable ? "n/a" : cell.text;
  return cell.remark.empty() ? text : fmt::format("{} ({})", text, cell.remark);
}

std::string lay_out(const Table& table) {
  std::vector<Cells> rows{table.columns};
  for (const Section& section : table.sections) {
    for (const Row& row : section.rows) std::ranges::transform(row, std::back_inserter(rows.emplace_back()), shorten);
  }
  const std::vector<std::string> lines = align_columns(rows);
  auto line = lines.begin();

  std::string text = fmt::format("\n{}\n", table.title);
  if (!table.sections.empty()) text += *line++ + '\n';
  for (const Section& section : table.sections) {
    text += printable(section.machine) + '\n';
    for (std::size_t row = 0; row < section.rows.size(); ++row) text += *line++ + '\n';
  }
  for (const std::string& note : table.notes) text += fmt::format("* {}\n", printable(note));
  return text;
}

}  // namespace

std::string to_text(const Machines& machines) {
  std::string text;
  for (const Table& table : make_tables(machines)) text += lay_out(table);
  return text + "\nn/a means not available.\n";
}

}  // namespace engine::report
