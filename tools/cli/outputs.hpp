// The rule for every flag of every command that names a file to write: it replaces no file of another kind, and none
// that the command line names for another purpose.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine::cli {

// A file that the command line names.
struct NamedFile {
  std::string flag;  // or a positional argument's name
  std::string path;
};

// Throws BadInput.
void check_outputs(std::string_view command, const std::vector<NamedFile>& files);

}  // namespace engine::cli
