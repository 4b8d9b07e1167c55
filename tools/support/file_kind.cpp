#include "tools/support/file_kind.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/io/output_file.hpp"
#include "core/io/safetensors.hpp"
#include "data/images/framing.hpp"
#include "tools/results/results.hpp"
#include "tools/support/csv.hpp"

namespace engine {
namespace {

FileKind kind_of_json(const InputFile& file) {
  const auto json = nlohmann::json::parse(file.read_whole(results::kMaxFileBytes, "JSON"), nullptr, false);
  if (json.contains("format") && json["format"] == results::kFormat) return FileKind::kSweep;
  if (json.contains("format_version")) return FileKind::kReport;
  if (json.contains("tests")) return FileKind::kMarks;
  if (json.contains("traceEvents")) return FileKind::kTimeline;
  return json.is_object() && json.empty() ? FileKind::kNothing : FileKind::kOther;
}

std::string_view name_in_message(FileKind kind) {
  switch (kind) {
    case FileKind::kReport:
      return "another command's JSON";
    case FileKind::kSweep:
      return "the results of a sweep";
    case FileKind::kMarks:
      return "marks";
    case FileKind::kTimeline:
      return "a timeline";
    case FileKind::kWeights:
      return "weights";
    case FileKind::kCheckpoint:
      return "a checkpoint";
    case FileKind::kPage:
      return "a page";
    case FileKind::kSweepTable:
    case FileKind::kTable:
      return "another table";
    case FileKind::kPng:
      return "an image";
    default:
      return "a file of another kind";
  }
}

}  // namespace

FileKind kind_of_file(const std::filesystem::path& path) try {
  if (!would_replace(path)) return FileKind::kNothing;
  const InputFile file(path);
  const std::string start = file.read_start(1024);
  const std::size_t first = start.find_first_not_of(" \t\r\n");
  if (first == std::string::npos && file.size() == std::ssize(start)) return FileKind::kNothing;
  if (start.starts_with(kPngStart)) return FileKind::kPng;
  if (start.starts_with(fmt::format("{}machine,net,", kCsvStart))) return FileKind::kSweepTable;
  if (start.starts_with(kCsvStart) && path.extension() == ".csv") return FileKind::kTable;
  if (start.starts_with("<!doctype html>") && start.find("default-src 'none'") != std::string::npos) {
    return FileKind::kPage;
  }
  // A safetensors file starts with a length, which may look like a brace, and has zeros that no text has.
  if (start.find('\0') == std::string::npos) return start.starts_with('{') ? kind_of_json(file) : FileKind::kOther;
  return SafetensorsReader(path).metadata().contains("step") ? FileKind::kCheckpoint : FileKind::kWeights;
} catch (const BadInput&) {
  return FileKind::kOther;
}

void require_replaceable(const std::filesystem::path& path, std::string_view flag, FileKind kind) {
  const FileKind found = kind_of_file(path);
  if (found == kind || found == FileKind::kNothing) return;
  throw BadInput(fmt::format("{} {}: that would overwrite {}. Choose another name, or delete the file first.", flag,
                             path.string(), name_in_message(found)));
}

}  // namespace engine
