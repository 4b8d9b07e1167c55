#include "core/nearest_name.hpp"

#include <algorithm>
#include <cctype>

namespace engine {
namespace {

// Letter case and separators are the commonest slips, and count for nothing.
std::string bare(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '-' && letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
std::size_t edits_between(const std::string& from, const std::string& to) {
  std::vector edits(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        edits[i][j] = i + j;
        continue;
      }
      const std::size_t replacement = from[i - 1] == to[j - 1] ? 0 : 1;
      edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1, edits[i - 1][j - 1] + replacement});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits[from.size()][to.size()];
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& names) {
  constexpr std::size_t kLongestTyped = 100;
  constexpr std::size_t kShortestPart = 3;
  constexpr std::size_t kMostOffered = 3;
  const std::string wanted = bare(typed.substr(0, kLongestTyped));
  std::size_t least = wanted.size() / 2;
  std::vector<std::string_view> nearest;
  for (const std::string_view name : names) {
    const std::string letters = bare(name);
    std::size_t edits = edits_between(wanted, letters);
    const bool is_cut_short = letters.starts_with(wanted) || letters.ends_with(wanted);  // "densenet", "2080"
    if (is_cut_short && wanted.size() >= kShortestPart) edits = std::min<std::size_t>(edits, 1);
    if (edits < least) nearest.clear();
    least = std::min(least, edits);
    if (edits == least && nearest.size() < kMostOffered) nearest.push_back(name);
  }
  std::string text;
  for (const std::string_view name : nearest) text.append(text.empty() ? " Did you mean " : " or ").append(name);
  return text.empty() ? text : text + '?';
}

}  // namespace engine
