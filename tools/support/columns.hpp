// Tables for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine {

using Cells = std::vector<std::string>;

// One line for each row, indented, with no control characters. `sides` has a letter for each column: 'r' aligns it to
// the right, and 'l' or none to the left. The last cell of a row that is shorter than the first row runs on freely.
std::vector<std::string> align_columns(const std::vector<Cells>& rows, std::string_view sides = "");

// Those lines, each with its newline.
std::string to_table(const std::vector<Cells>& rows, std::string_view sides = "");

}  // namespace engine
