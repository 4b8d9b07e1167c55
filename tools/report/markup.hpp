#pragma once

#include <string>
#include <string_view>

#include "core/text.hpp"

namespace engine::report {

// Text that stays text, in HTML and in SVG.
inline std::string escape(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&':
        safe += "&amp;";
        break;
      case '<':
        safe += "&lt;";
        break;
      case '>':
        safe += "&gt;";
        break;
      case '"':
        safe += "&quot;";
        break;
      default:
        safe += letter;
    }
  }
  return safe;
}

// A page up to its heading, with the styles that tables and charts need. "</html>" ends it.
std::string open_page(std::string_view title);

}  // namespace engine::report
