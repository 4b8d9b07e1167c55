// The emulated card's memory. As with a real card, host code that touches it directly crashes.
#pragma once

#include <list>

#include "core/device/device.hpp"
#include "kernels/emulator/region.hpp"

namespace engine::emulator {

class GlobalMemory {
 public:
  // Lets the host touch some regions while it lives.
  class Opened {
   public:
    explicit Opened(std::vector<const Region*> regions);
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
    ~Opened();

   private:
    std::vector<const Region*> regions_;
  };

  // Full of NaN. Null when the host has no room.
  Buffer try_allocate(Index bytes);
  Index allocated_bytes() const;

  // The allocation that holds the whole range, or null.
  const Region* find(const void* address, Index bytes) const;

  // For a copy. Throws unless the range lies within one allocation.
  Opened open(const void* address, Index bytes) const;
  Opened open_all() const;

  // As in Region, over all allocations. Looking for damage needs them open.
  std::optional<std::string> find_damage() const;
  std::optional<std::string> locate(const void* address) const;

 private:
  std::list<Region> regions_;
};

}  // namespace engine::emulator
