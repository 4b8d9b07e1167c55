// The engine and the kernel harness as one program, so that gpu-check's bundle holds each kernel once.
// It is the harness if it is called by that name.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <string_view>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's --wrap chooses the names.
extern "C" int __real_main(int count, char** arguments);

extern "C" int __wrap_main(int count, char** arguments) {
  if (std::string_view(arguments[0]).ends_with("test_harness")) return doctest::Context(count, arguments).run();
  return __real_main(count, arguments);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
