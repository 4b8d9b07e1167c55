// What the emulator counts while kernels run. It is a model: nvcc may merge, move or drop an access.
#pragma once

#include <map>

#include "core/tensor_type.hpp"

namespace engine {

// A request is one load, store or atomic by one warp.
struct AccessCounts {
  Index global_requests = 0;
  Index global_sectors = 0;        // the 32-byte sectors that those requests touch
  Index least_global_sectors = 0;  // the sectors that would hold the same bytes, were they side by side
  Index shared_requests = 0;
  Index bank_conflicts = 0;  // the extra passes that those requests need, as lanes ask one bank for different words
  Index barriers = 0;        // each counts once for a block

  double sectors_per_request() const {
    return global_requests == 0 ? 0 : static_cast<double>(global_sectors) / static_cast<double>(global_requests);
  }

  AccessCounts& operator+=(const AccessCounts& other) {
    global_requests += other.global_requests;
    global_sectors += other.global_sectors;
    least_global_sectors += other.least_global_sectors;
    shared_requests += other.shared_requests;
    bank_conflicts += other.bank_conflicts;
    barriers += other.barriers;
    return *this;
  }
};

// An address within the machine code of an emulated kernel. Its debug information gives the source line.
using CodeAddress = const void*;

using CountsByCode = std::map<CodeAddress, AccessCounts>;

}  // namespace engine
