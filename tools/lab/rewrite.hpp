// From CUDA to C++. Macros and functions can stand in for all of it but <<<...>>> and `extern __shared__`.
#pragma once

#include <string>
#include <string_view>

namespace engine::lab {

// Into the forms that kernels/lab/on_emulator.hpp describes. Every line keeps its number.
// What is malformed stays as it is, for the compiler to complain of.
std::string rewrite_for_host(std::string_view source);

// The same text, with spaces in place of comments and of what is within quotes.
std::string blank_comments_and_strings(std::string_view source);

}  // namespace engine::lab
