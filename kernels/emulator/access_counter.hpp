// Models what a warp's accesses would cost on a GPU.
//
// Lanes run one after another here, so the counter puts them back in step: the k-th time that each lane executes an
// instruction makes up one request.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "kernels/emulator/access.hpp"
#include "kernels/grid.hpp"

namespace engine::emulator {

class AccessCounter {
 public:
  // `offset` is from the start of the buffer, which a GPU aligns to at least 256 bytes.
  void record(int lane, Space space, Index offset, Index bytes, CodeAddress code);

  // The warp has reached a barrier or its end, so its requests are complete.
  void finish_warp();

  void count_barrier(CodeAddress code) { ++counts_[code].barriers; }

  // Adds what has been counted to `total`, and starts again.
  void move_into(CountsByCode& total);

 private:
  struct Request {
    std::uint32_t lanes = 0;  // one bit for each that takes part
    Index bytes = 0;          // for each lane
    std::array<Index, kWarpLanes> offsets{};
  };

  struct Instruction {
    std::array<int, kWarpLanes> executions{};
    std::vector<Request> requests;
  };

  void count_global(const Request& request, AccessCounts& counts);
  void count_shared(const Request& request, AccessCounts& counts);

  // Fills units_ with the distinct pieces of `unit_bytes` that some lanes touch, in order.
  void find_units(const Request& request, int first_lane, int lanes, Index unit_bytes);

  std::array<std::unordered_map<CodeAddress, Instruction>, 2> instructions_;  // for each Space
  std::vector<Index> units_;
  CountsByCode counts_;
};

}  // namespace engine::emulator
