#include "tools/lab/rewrite.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

namespace engine::lab {
namespace {

TEST_SUITE_BEGIN("commands");

std::string launch(const std::string& kernel, const std::string& shape) {
  return " ::engine::lab::Launcher([&](auto... engine_arguments) { " + kernel + "(engine_arguments...); }, " + shape +
         ")";
}

TEST_CASE("a launch is rewritten however its kernel is named") {
  for (const std::string kernel : {"k", "a::b::k", "::k", "k<16, A<B>>", "kernels[i]", "(*k)", "k_##size", "größe"}) {
    CHECK(rewrite_for_host("else " + kernel + "<<<n >> 1, t>>>(x);") == "else " + launch(kernel, "n >> 1, t") + "(x);");
  }
  CHECK(rewrite_for_host("k << <b, t>> > (x);") == launch("k ", " b, t") + "  (x);");
  CHECK(rewrite_for_host("k<<<1'000, sizeof(A<B<C>>)>>>();") == launch("k", "1'000, sizeof(A<B<C>>)") + "();");
}

TEST_CASE("dynamic shared arrays are rewritten") {
  const std::string value = " = ::engine::lab::DynamicShared()";
  CHECK(rewrite_for_host("extern __shared__ T s[];") == "static  T (&s)[]" + value + ";");
  CHECK(rewrite_for_host("__shared__ extern T s[][8];") == " static T (&s)[][8]" + value + ";");
  CHECK(rewrite_for_host("extern volatile __shared__ T a[], b[];") ==
        "static volatile  T (&a)[]" + value + ", (&b)[]" + value + ";");
}

TEST_CASE("the rest stays as it is") {
  for (const std::string source :
       {"// k<<<1, 1>>>();", "/* extern __shared__ T s[]; */", R"x(puts("\"k<<<1, 1>>>()");)x",
        R"x(R"a(")k<<<1, 1>>>())a")x", "operator<<<T>(x);", "k<<<1, 1", "__shared__ T s[4];",
        "extern int x; __shared__ T s[4];", "/*", "\"\\"}) {
    CHECK(rewrite_for_host(source) == source);
  }
}

TEST_CASE("any text keeps its lines") {
  const std::vector<std::string> pieces{"<<<", ">>>", "(",  ")",  "<",   ">",  "k",       "::",          "\n",
                                        "\n",  " ",   ";",  ",",  "[]",  "]",  "extern ", "__shared__ ", "\"",
                                        "'",   "//",  "/*", "*/", "R\"", "\\", "##"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string source;
    for (int count = trial % 30; count > 0; --count) source += pieces[random() % pieces.size()];
    REQUIRE(std::ranges::count(rewrite_for_host(source), '\n') == std::ranges::count(source, '\n'));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace engine::lab
