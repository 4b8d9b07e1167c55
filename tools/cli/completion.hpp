// What `engine complete WORD...` prints for tools/completion.bash.
#pragma once

#include <span>

#include "tools/cli/command.hpp"

namespace engine::cli {

// What the last of `words` might become. It is empty where a file's name or a number belongs.
std::vector<std::string> completions(std::span<const std::string> words, const std::vector<Command>& commands);

}  // namespace engine::cli
