// What a file holds, told by its contents. An output replaces only a file of its own kind, so that a slip such as
// `--json *.jpg` costs nothing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace engine {

enum class FileKind : std::uint8_t {
  kNothing,  // no file, an empty one, or a pipe or a device
  kReport,   // what --json writes
  kSweep,
  kMarks,  // Gradescope's results.json
  kTimeline,
  kWeights,
  kCheckpoint,
  kPage,  // one of our own
  kSweepTable,
  kTable,
  kPng,
  kOther,
};

// Of what writing to `path` would replace.
FileKind kind_of_file(const std::filesystem::path& path);

// Throws BadInput, naming `flag`, unless `path` holds nothing or a file of that kind.
void require_replaceable(const std::filesystem::path& path, std::string_view flag, FileKind kind);

}  // namespace engine
