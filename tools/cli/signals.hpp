#pragma once

namespace engine::cli {

// From now on, SIGINT, SIGTERM and SIGHUP only ask the run to stop; a second one ends it at once.
// A closed pipe or a file-size limit makes a write fail, and no longer kills the process.
void handle_signals();

// The signal that asked the run to stop, or 0.
int stop_signal();

// For work that has no summary to print, such as reading or downloading data.
struct Stopped {};
inline void throw_if_stopped() {
  if (stop_signal() != 0) throw Stopped();
}

}  // namespace engine::cli
