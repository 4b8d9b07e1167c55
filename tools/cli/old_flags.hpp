// The spellings of the course's PyTorch program, which its handouts and scripts still use.
#pragma once

#include <vector>

#include "tools/cli/command.hpp"

namespace engine::cli {

// Adds NET, --cpu, --ecount and --data_root to train's flags, and lets that program's flags be abbreviated.
void add_old_flags(std::vector<Flag>& flags);

}  // namespace engine::cli
