#pragma once

#include <cstdlib>
#include <string_view>

namespace engine::test {

// Whether the slow checks are wanted too, as by `tools/test --full`.
inline bool is_full_run() {
  const char* full = std::getenv("ENGINE_TEST_FULL");
  return full != nullptr && std::string_view(full) == "1";
}

}  // namespace engine::test
