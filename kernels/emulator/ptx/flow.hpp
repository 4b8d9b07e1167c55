// Turns a function's instructions, as they were decoded, into ordered basic blocks with registers assigned.
#pragma once

#include "kernels/emulator/ptx/program.hpp"

namespace engine::emulator {

// An instruction whose slots are still PTX's own registers: twice an index into the function's list of them.
struct Draft {
  Instruction instruction;
  std::vector<Slot> operands;
  int outputs = 0;
  Origin origin;
  Exit exit = Exit::kNext;
  std::vector<std::uint32_t> targets;  // the drafts that a branch or a table leads to
  bool needs_whole_warp = false;
  bool polls = false;  // it could see what another thread does
};

struct Register {
  Width width = Width::k32;
  bool is_temporary = false;  // the decoder's own, which each write sets afresh even under a guard
};

// The last draft must leave the function.
void assemble(std::vector<Draft> drafts, const std::vector<Register>& registers, Function& function);

}  // namespace engine::emulator
