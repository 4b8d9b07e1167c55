// What one request would cost a card, by the rules in the CUDA programming guide.
#pragma once

#include "kernels/emulator/ptx/request.hpp"

namespace engine::emulator {

void count_request(const Request& request, AccessCounts& counts);

// Adds what the block's warps have run since the launch began.
void collect_counts(const ThreadBlock& block, CountsByCode& total);

}  // namespace engine::emulator
