// From a warp's addresses to the bytes that they stand for. Every access passes through here, and so is checked.
#pragma once

#include "kernels/emulator/ptx/warp.hpp"

namespace engine::emulator {

// Where an instruction's lanes point.
struct Addresses {
  const void* row = nullptr;
  bool is_shared = false;  // then they have 32 bits, and otherwise they are generic
  std::int64_t offset = 0;
};

// The part of a warp's access that lies within one region. That is all of it, unless the lanes' pointers differ.
struct Request {
  Region region;
  std::byte* base = nullptr;
  std::uint64_t base_address = 0;  // 0 in shared memory
  Row<std::uint32_t> offsets;
  Mask lanes = 0;
  std::uint32_t bytes = 0;  // for each lane

  std::byte* at(int lane) const { return base + offsets[lane]; }
};

// The request of the first of these lanes. Throws KernelFault if its access is out of bounds or misaligned.
// It is counted and, unless it is a plain write, checked for races.
Request locate(const Instruction& instruction, Warp& warp, const Addresses& addresses, Mask lanes, std::uint32_t bytes,
               Verb verb);

template <class Use>
void for_each_request(const Instruction& instruction, Warp& warp, const Addresses& addresses, Mask lanes,
                      std::uint32_t bytes, Verb verb, Use use) {
  while (lanes != 0) {
    const Request request = locate(instruction, warp, addresses, lanes, bytes, verb);
    use(request);
    lanes &= ~request.lanes;
  }
}

inline bool is_watched(const Warp& warp, const Request& request) {
  return warp.block->races && warp.block->races->watches(request.region.space);
}

// For a request that is watched. Throws KernelFault.
void check_race(const Instruction& instruction, Warp& warp, const Request& request, int lane, Verb verb,
                bool changes_nothing = false);

// Checks one lane's write for races, which needs its value, and carries it out.
void write_checked(const Instruction& instruction, Warp& warp, const Request& request, int lane, const void* value);

// A memory instruction keeps whether its address is shared in the lowest bit of its mode.
inline Addresses addresses_in(const Instruction& instruction, const Warp& warp, int operand) {
  return {warp.row<std::byte>(instruction.operands[operand]), (instruction.mode & 1) != 0, instruction.offset};
}

class Decoder;

// Emits such an instruction. The address is its last operand.
Instruction& emit_access(Decoder& decoder, Handler handler, Space space, const Operand& address,
                         const std::vector<Slot>& outputs, std::vector<Slot> inputs, bool needs_whole_warp = false);

}  // namespace engine::emulator
