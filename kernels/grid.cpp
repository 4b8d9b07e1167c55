#include "kernels/grid.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace engine {

void check_grid(const Grid& grid, const Target& target) {
  const auto require = [&](Index value, Index least, Index most, std::string_view what) {
    if (value >= least && value <= most) return;
    throw std::invalid_argument(
        fmt::format("the launch asks for {} {}, and the {} allows {} to {}", value, what, target.name, least, most));
  };
  require(grid.blocks_x, 1, (Index{1} << 31) - 1, "blocks along x");
  require(grid.blocks_y, 1, 65535, "blocks along y");
  require(grid.blocks_z, 1, 65535, "blocks along z");
  require(grid.threads, 1, kMaxThreadsPerBlock, "threads in a block");
  require(grid.shared_bytes, 0, target.shared_bytes_per_block, "bytes of shared memory");
}

}  // namespace engine
