// A first look at the command line, for what the parser cannot explain. To the parser, the 3 in `train --epoch 3` is
// a net's name.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.hpp"

namespace engine::cli {

// Returns the words with each abbreviated flag written out. Throws BadInput for an unknown command or flag, with the
// nearest name, and for a flag that lacks its value.
std::vector<std::string> spell_out(std::vector<std::string> words, const std::vector<Command>& commands);

}  // namespace engine::cli
