#include "tools/cli/outputs.hpp"

#include <optional>

#include "core/io/output_file.hpp"
#include "tools/support/file_kind.hpp"

namespace engine::cli {
namespace {

// A flag means the same in every command, but that a sweep's JSON is a copy of its results.
std::optional<FileKind> kind_written(std::string_view command, const NamedFile& file) {
  if (file.flag == "--save") return FileKind::kWeights;
  if (file.flag == "--timeline") return FileKind::kTimeline;
  if (file.flag == "--roofline") return FileKind::kPage;
  if (file.flag != "--json") return std::nullopt;
  return command == "sweep" && kind_of_file(file.path) == FileKind::kSweep ? FileKind::kSweep : FileKind::kReport;
}

}  // namespace

void check_outputs(std::string_view command, const std::vector<NamedFile>& files) {
  for (const NamedFile& output : files) {
    const std::optional<FileKind> kind = kind_written(command, output);
    if (!kind) continue;
    for (const NamedFile& other : files) {
      if (&other == &output) continue;
      require_distinct(output.path, output.flag, other.path,
                       other.flag.starts_with("--") ? "the file of " + other.flag : "a file that the command is given");
    }
    require_replaceable(output.path, output.flag, *kind);
  }
}

}  // namespace engine::cli
