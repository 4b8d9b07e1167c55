// A buffer that notices accesses outside it: an allocation, or a block's shared memory.
//
//   guard | ... canary | the buffer | canary, under 16 bytes | guard
//
// A guard faults at once. A canary reads as NaN, and shows afterwards that it was written.
#pragma once

#include <optional>
#include <string>

#include "kernels/emulator/pages.hpp"

namespace engine::emulator {

// In every byte of a float, this makes a NaN.
constexpr unsigned char kPoison = 0xff;

// Such as "4 bytes past the end of NAME (40 bytes)", for an access at `offset` that does not lie within those bytes.
std::string describe_outside(Index offset, std::string_view name, Index bytes);

class Region {
 public:
  // `name` completes "4 bytes past the end of ...".
  Region(std::string name, Index capacity);

  // Makes the buffer `bytes` long, up to the capacity, and poisons it and its canaries.
  void reset(Index bytes);

  std::byte* data() const { return data_; }
  Index bytes() const { return bytes_; }
  const GuardedPages& pages() const { return pages_; }
  bool holds(const void* address, Index count) const {
    const auto* first = static_cast<const std::byte*>(address);
    return first >= data_ && first + count <= data_ + bytes_;
  }

  // Where a canary was overwritten, if one was.
  std::optional<std::string> find_damage() const;

  // Where an address outside the buffer lies, if it is near.
  std::optional<std::string> locate(const void* address) const;

 private:
  std::string name_;
  GuardedPages pages_;
  std::byte* data_ = nullptr;
  Index bytes_ = 0;
};

}  // namespace engine::emulator
