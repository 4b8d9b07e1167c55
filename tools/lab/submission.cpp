#include "tools/lab/submission.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <regex>
#include <sstream>

#include "core/io/input_file.hpp"
#include "core/text.hpp"
#include "tools/lab/embedded.hpp"
#include "tools/lab/finding.hpp"
#include "tools/lab/rewrite.hpp"

namespace engine::lab {
namespace {

std::string read_source(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const InputFile file(path);
  if (file.size() > kMostSubmissionBytes) {
    throw CompileError(fmt::format("the file holds {}, and the limit is {}.", format_bytes(file.size()),
                                   format_bytes(kMostSubmissionBytes)));
  }
  std::string text(file.size(), '\0');
  file.read_into(text.data(), 0, file.size());
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\0') != std::string::npos) {
    throw CompileError("the file is UTF-16, or is not text at all. Save it as plain text, in UTF-8.");
  }
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) throw CompileError("the file is empty.");
  return text;
}

// A helper may be named after another exercise, as when a convolution calls its own gemm. The starter's first line
// settles that.
const Exercise& exercise_answered_by(const std::string& text) {
  const std::string code = blank_comments_and_strings(text);
  std::vector<const Exercise*> named;
  for (const Exercise& exercise : all_exercises()) {
    if (text.find(fmt::format("// Exercise: {}.", exercise.name)) != std::string::npos) return exercise;
    if (std::regex_search(code, std::regex(fmt::format(R"(\b{}\s{{0,99}}\()", exercise.function)))) {
      named.push_back(&exercise);
    }
  }
  if (named.size() == 1) return *named[0];
  if (named.empty()) {
    std::vector<std::string_view> functions;
    for (const Exercise& exercise : all_exercises()) functions.push_back(exercise.function);
    throw CompileError(fmt::format("the file defines no exercise's function: {}. `engine lab new` writes a starter.",
                                   fmt::join(functions, ", ")));
  }
  throw CompileError(fmt::format("the file has both {} and {}. Say which it answers with a line `// Exercise: {}.`",
                                 named[0]->function, named[1]->function, named[1]->name));
}

}  // namespace

std::string Submission::line(int number) const {
  std::istringstream lines(text);
  std::string found;
  while (number-- > 0) {
    if (!std::getline(lines, found)) return {};
  }
  return found;
}

Submission read_submission(const std::filesystem::path& path, const Exercise* exercise) {
  Submission submission{path, read_source(path), exercise};
  if (exercise == nullptr) submission.exercise = &exercise_answered_by(submission.text);
  return submission;
}

std::string_view starter_of(const Exercise& exercise) {
  const std::string name = fmt::format("tools/lab/starters/{}.cu", exercise.name);
  return std::ranges::find(embedded_files(), name, &EmbeddedFile::name)->text;
}

}  // namespace engine::lab
