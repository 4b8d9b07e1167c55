// The parsers that we wrote, for tools/fuzz. Whatever the bytes, each must return or throw BadInput.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace engine::test {

struct Parser {
  std::string_view name;
  void (*parse)(std::string_view bytes);
  std::vector<std::string> (*make_seeds)();  // inputs that it accepts
};

std::span<const Parser> all_parsers();

}  // namespace engine::test
