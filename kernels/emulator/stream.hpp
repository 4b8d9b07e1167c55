// What Call::stream points to in the emulator: the kernels that have been launched and have not yet run.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/grid.hpp"

namespace engine {
class Device;
}

namespace engine::emulator {

class GlobalMemory;

// A student's __shared__ variable. Our own kernels have only the shared memory that their launch asks for.
struct SharedVariable {
  static constexpr Index kMargin = Index{32} << 10;  // on each side, nothing else lies this near

  std::string name;
  std::span<std::byte> bytes;
  bool is_used = false;  // set by the kernels that touch it
};

struct Kernel {
  Grid grid;
  std::function<void()> body;     // what each thread runs, with its own copy of the launch's arguments
  bool is_checked = false;        // whether the body was compiled to report its memory accesses
  std::string name = "a kernel";  // the device replaces this with the layer and the op
  int threads_y = 1;              // with threads_z, the shape of the block's grid.threads
  int threads_z = 1;

  // There is one copy of each, so a kernel that has any runs all its blocks on the calling host thread.
  std::span<SharedVariable> shared_variables;

  // In place of a body: host code that waits for its turn in the stream, and may then use the device as it likes.
  std::function<void(Device&, const GlobalMemory&)> host_code;
};

using Stream = std::vector<Kernel>;

}  // namespace engine::emulator
