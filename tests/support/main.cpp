// doctest's own main() reports success for a suite that has no cases, and so a misspelt name would test nothing.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <string>

namespace {

bool has_suite(const std::string& pattern) {
  return std::ranges::any_of(doctest::detail::getRegisteredTests(), [&](const doctest::TestCaseData& test) {
    return fnmatch(pattern.c_str(), test.m_test_suite, FNM_CASEFOLD) == 0;
  });
}

}  // namespace

int main(int argc, char** argv) {
  for (int place = 1; place < argc; ++place) {
    std::istringstream word(argv[place]);
    std::string flag;
    getline(word, flag, '=');
    if (!flag.ends_with("-test-suite") && !flag.ends_with("-ts")) continue;
    for (std::string pattern; getline(word, pattern, ',');) {
      if (has_suite(pattern)) continue;
      std::fprintf(stderr, "error: no test case is in the suite %s.\n", pattern.c_str());
      return 1;
    }
  }
  return doctest::Context(argc, argv).run();
}
