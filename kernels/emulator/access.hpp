// One memory access by one thread, as a checked kernel reports it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/counts.hpp"

namespace engine::emulator {

// A cp.async writes at some time between its start and the wait that finishes it.
enum class Verb : std::uint8_t { kRead, kAtomic, kWrite, kStartCopy, kFinishCopy };

enum class Space : std::uint8_t { kGlobal, kShared };

struct Access {
  Verb verb = Verb::kRead;
  const void* address = nullptr;
  Index bytes = 0;
  CodeAddress code = nullptr;

  const std::byte* first() const { return static_cast<const std::byte*>(address); }
};

// The call that led to the function which this is inlined into. A return address is one past its call's last byte.
[[gnu::always_inline]] inline CodeAddress caller() { return static_cast<const char*>(__builtin_return_address(0)) - 1; }

}  // namespace engine::emulator
