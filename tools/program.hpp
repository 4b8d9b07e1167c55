// The whole `engine` program as a function, for a project that brings nets of its own.
// This and core/net.hpp are the public headers. Every other header is internal, and may change.
#pragma once

#include <vector>

#include "core/net.hpp"

namespace engine {

// Does what `engine` does with that command line, and returns its exit code. `--net` can also name one of `own_nets`.
// Call it once, from main().
int run_program(int argc, char** argv, const std::vector<Net>& own_nets = {});

}  // namespace engine
