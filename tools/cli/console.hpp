#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <string_view>

namespace engine::cli {

// Failure is ignored: when the reader of a pipe has gone, the run must still finish and save its checkpoints.
inline void write_out(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

// For a summary. Ctrl-C ends `tee` too, and then standard error is the only way left to the user.
inline void write_surely(std::string_view text) {
  write_out(text);
  if (std::ferror(stdout) != 0) std::fwrite(text.data(), 1, text.size(), stderr);
}

// Prints one line.
template <class... Arguments>
void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  write_out(fmt::format(format, std::forward<Arguments>(arguments)...) + '\n');
}

}  // namespace engine::cli
