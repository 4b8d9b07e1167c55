// From a student's file to a module that the program can load.
#pragma once

#include "tools/lab/submission.hpp"
#include "tools/support/process.hpp"

namespace engine::lab {

// The compiler knows the student's file by this name, so that the real one never appears in a command.
constexpr std::string_view kSourceName = "your-file.cu";
constexpr std::string_view kModuleName = "module.so";
constexpr const char* kEntrySymbol = "engine_lab_entry";
// A thread-local byte that comes before the __shared__ variables.
constexpr const char* kAnchorSymbol = "engine_lab_anchor";

struct BuildOptions {
  DeviceKind kind = DeviceKind::kEmulator;
  int compute_capability = 0;
  bool is_checked = false;  // on the emulator: whether it reports each access, which is about ten times as slow
  std::function<bool()> should_stop;
};

// Writes kModuleName in `folder`. Throws CompileError, or Unavailable if there is no compiler.
void compile(const Submission& submission, const std::filesystem::path& folder, const BuildOptions& options);

// The command, with limits on its memory and on the size of the files that it writes.
std::vector<std::string> with_limits(Index memory_bytes, const std::vector<std::string>& command);

// With the student's own name for the file in place of kSourceName.
std::string with_real_name(std::string text, const Submission& submission);

}  // namespace engine::lab
