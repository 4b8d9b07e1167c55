#include "tools/lab/rewrite.hpp"

#include <algorithm>
#include <cctype>
#include <vector>

namespace engine::lab {
namespace {

struct Token {
  std::size_t at = 0;
  std::string_view text;  // a word, or one sign

  bool operator==(std::string_view other) const { return text == other; }
};

struct Edit {
  std::size_t at = 0;
  std::size_t length = 0;
  std::string text;
};

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || (letter & 0x80) != 0;
}

// One past the end of the comment or literal that starts at `at`; or `at` itself if none does.
std::size_t skip_comment_or_string(std::string_view source, std::size_t at) {
  const std::string_view rest = source.substr(at);
  const auto past = [&](std::string_view closing, std::size_t from) {
    return std::min(source.find(closing, from), source.size() - closing.size()) + closing.size();
  };
  if (rest.starts_with("/*")) return past("*/", at + 2);
  if (rest.starts_with("R\"")) {
    const std::string_view tag = rest.substr(2, 17);
    const std::size_t length = tag.find('(');
    if (length != tag.npos) return past(")" + std::string(tag.substr(0, length)) + "\"", at);
  }
  // In 1'000, the quote separates digits.
  const bool is_letter = rest[0] == '\'' && (at == 0 || std::isxdigit(static_cast<unsigned char>(source[at - 1])) == 0);
  if (!rest.starts_with("//") && rest[0] != '"' && !is_letter) return at;
  const char closing = rest[0] == '/' ? '\n' : rest[0];
  std::size_t end = at + 1;
  while (end < source.size() && source[end] != closing && source[end] != '\n') end += source[end] == '\\' ? 2 : 1;
  return std::min(end + 1, source.size());
}

std::vector<Token> split(std::string_view code) {
  std::vector<Token> tokens;
  for (std::size_t at = 0, end = 1; at < code.size(); at = end++) {
    while (is_in_word(code[at]) && end < code.size() && is_in_word(code[end])) ++end;
    if (std::isspace(static_cast<unsigned char>(code[at])) == 0 && code[at] != '\\') {
      tokens.push_back({at, code.substr(at, end - at)});
    }
  }
  return tokens;
}

class Rewriter {
 public:
  explicit Rewriter(std::string_view code) : tokens_(split(code)) {
    for (int at = 0; at < std::ssize(tokens_); ++at) {
      if (are(at, {"<", "<", "<"}) && !are(at - 1, {"operator"})) rewrite_launch(at);
      if (are(at, {"__shared__"})) rewrite_dynamic_shared(at);
    }
  }

  std::vector<Edit> edits;

 private:
  // No launch or declaration is longer, and a file of unfinished ones then still takes little time.
  static constexpr int kMostTokens = 500;

  bool are(int first, std::initializer_list<std::string_view> texts) const {
    return first >= 0 && first + texts.size() <= tokens_.size() &&
           std::equal(texts.begin(), texts.end(), tokens_.begin() + first);
  }

  bool is_word(int at) const { return at >= 0 && at < std::ssize(tokens_) && is_in_word(tokens_[at].text[0]); }
  void replace(int at, std::string text) {
    edits.push_back({tokens_[at].at, tokens_[at].text.size(), std::move(text)});
  }
  void insert_before(int at, std::string text) { edits.push_back({tokens_[at].at, 0, std::move(text)}); }

  // The token that opens what `last` closes, or -1.
  int opening(int last, std::string_view open, std::string_view close) const {
    int depth = 0;
    for (int at = last; at >= std::max(0, last - kMostTokens); --at) {
      depth += static_cast<int>(are(at, {close})) - static_cast<int>(are(at, {open}));
      if (depth == 0) return at;
    }
    return -1;
  }

  // Where `space::kernel<16, float>`, `kernels[i]` or `(*kernel)` starts, given where it ends.
  int start_of_kernel(int last) const {
    if (are(last, {")"})) return opening(last, "(", ")");
    if (are(last, {">"})) last = opening(last, "<", ">") - 1;
    if (are(last, {"]"})) last = opening(last, "[", "]") - 1;
    if (!is_word(last)) return -1;
    while (are(last - 2, {":", ":"}) || are(last - 2, {"#", "#"})) {
      if (!is_word(last - 3) || are(last - 3, {"else"})) return last - 2;
      last -= 3;
    }
    return last;
  }

  void rewrite_launch(int open) {
    const int kernel = start_of_kernel(open - 1);
    int close = open + 3;
    while (close < open + kMostTokens && !are(close, {">", ">", ">", "("})) ++close;
    if (kernel < 0 || close == open + kMostTokens) return;
    insert_before(kernel, " ::engine::lab::Launcher([&](auto... engine_arguments) { ");
    for (const int at : {open + 1, open + 2, close + 1, close + 2}) replace(at, "");
    replace(open, "(engine_arguments...); }, ");
    replace(close, ")");
  }

  void rewrite_dynamic_shared(int shared) {
    // `volatile` may stand between the two words, in either order.
    int external = -1;
    for (const int distance : {-1, 1, -2, 2}) {
      const bool are_joined = std::abs(distance) == 1 || are(shared + distance / 2, {"volatile"});
      if (are_joined && are(shared + distance, {"extern"})) external = shared + distance;
    }
    if (external < 0) return;
    replace(external, "static");
    replace(shared, "");
    bool is_in_array = false;
    for (int at = shared; at < shared + kMostTokens && !are(at - 1, {";"}); ++at) {
      if (is_word(at) && are(at + 1, {"[", "]"})) {
        replace(at, "(&" + std::string(tokens_[at].text) + ")");
        is_in_array = true;
      } else if (is_in_array && (are(at, {";"}) || are(at, {","}))) {
        insert_before(at, " = ::engine::lab::DynamicShared()");
        is_in_array = false;
      }
    }
  }

  std::vector<Token> tokens_;
};

}  // namespace

std::string blank_comments_and_strings(std::string_view source) {
  std::string code(source);
  for (std::size_t at = 0; at < source.size();) {
    const std::size_t end = skip_comment_or_string(source, at);
    std::fill_n(&code[at], end - at, ' ');
    at = std::max(end, at + 1);
  }
  return code;
}

std::string rewrite_for_host(std::string_view source) {
  const std::string code = blank_comments_and_strings(source);
  std::vector<Edit> edits = Rewriter(code).edits;
  std::ranges::stable_sort(edits, {}, &Edit::at);
  std::string result;
  std::size_t copied = 0;
  for (const Edit& edit : edits) {
    if (edit.at < copied) continue;
    result.append(source.substr(copied, edit.at - copied)).append(edit.text);
    copied = edit.at + edit.length;
  }
  return result.append(source.substr(copied));
}

}  // namespace engine::lab
