#include "tests/fuzz/parsers.hpp"
#include "tests/support/files.hpp"

namespace engine::test {
namespace {

// A seed that is refused at its first byte would leave the fuzzer outside the parser.
TEST_CASE("each parser accepts its seeds") {
  for (const Parser& parser : all_parsers()) {
    INFO(std::string(parser.name));
    for (const std::string& seed : parser.make_seeds()) CHECK_NOTHROW(parser.parse(seed));
  }
}

}  // namespace
}  // namespace engine::test
