// libFuzzer's entry points. ENGINE_FUZZ_PARSER names the parser, and its seeds are written into ENGINE_FUZZ_CORPUS.
// With neither, it lists the parsers.
#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "core/error.hpp"
#include "tests/fuzz/parsers.hpp"

namespace {
const engine::test::Parser* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("ENGINE_FUZZ_PARSER");
  for (const auto& parser : engine::test::all_parsers()) {
    if (name == nullptr) fmt::print("{}\n", parser.name);
    if (name != nullptr && parser.name == name) chosen = &parser;
  }
  if (chosen == nullptr) std::exit(name == nullptr ? 0 : 2);

  if (const char* corpus = std::getenv("ENGINE_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen->make_seeds()) {
      std::ofstream(fmt::format("{}/seed-{}", corpus, ++number), std::ios::binary) << seed;
    }
  }
  return 0;
}

// Any other exception ends the program, and so counts as a finding.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) try {
  chosen->parse({reinterpret_cast<const char*>(bytes), size});
  return 0;
} catch (const engine::BadInput&) {
  return 0;
}
