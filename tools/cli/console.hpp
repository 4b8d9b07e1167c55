#pragma once

#include <fmt/format.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string_view>
#include <system_error>

namespace engine::cli {

// Why standard output last failed, as an errno. A reader that has gone, like `head`, has had all that it wants, and
// does not count. Nor does an output that the user closed.
inline std::atomic<int> output_error = 0;

// A failure stops nothing, since the run must still finish and save its checkpoints.
inline void write_out(std::string_view text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!is_written && errno != EPIPE && errno != EBADF) output_error = errno;
}

// For the end of a command.
inline void require_output_written() {
  if (output_error != 0) throw std::system_error(output_error, std::generic_category(), "cannot write standard output");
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
