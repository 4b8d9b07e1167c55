#include "kernels/emulator/global_memory.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace engine::emulator {
namespace {

// This also runs in a destructor, and the emulator cannot go on without it.
void set_accessible(const Region& region, bool accessible) noexcept {
  if (region.pages().try_set_accessible(accessible)) return;
  std::perror("error: the emulator could not change the protection of its memory");
  std::abort();
}

}  // namespace

GlobalMemory::Opened::Opened(std::vector<const Region*> regions) : regions_(std::move(regions)) {
  for (const Region* region : regions_) set_accessible(*region, true);
}

GlobalMemory::Opened::~Opened() {
  for (const Region* region : regions_) set_accessible(*region, false);
}

Buffer GlobalMemory::try_allocate(Index bytes) {
  try {
    const auto region = regions_.emplace(regions_.end(), "a buffer", bytes);
    set_accessible(*region, false);
    return {region->data(), [this, region](std::byte*) { regions_.erase(region); }};
  } catch (const std::bad_alloc&) {
    return {};
  }
}

Index GlobalMemory::allocated_bytes() const {
  Index total = 0;
  for (const Region& region : regions_) total += region.bytes();
  return total;
}

const Region* GlobalMemory::find(const void* address, Index bytes) const {
  for (const Region& region : regions_) {
    if (region.holds(address, bytes)) return &region;
  }
  return nullptr;
}

GlobalMemory::Opened GlobalMemory::open(const void* address, Index bytes) const {
  if (const Region* region = find(address, bytes)) return Opened({region});
  throw std::invalid_argument(fmt::format("the {} bytes at {} do not lie within one device buffer", bytes, address));
}

GlobalMemory::Opened GlobalMemory::open_all() const {
  std::vector<const Region*> all;
  all.reserve(regions_.size());
  for (const Region& region : regions_) all.push_back(&region);
  return Opened(std::move(all));
}

std::optional<std::string> GlobalMemory::find_damage() const {
  for (const Region& region : regions_) {
    if (auto damage = region.find_damage()) return damage;
  }
  return std::nullopt;
}

std::optional<std::string> GlobalMemory::locate(const void* address) const {
  for (const Region& region : regions_) {
    if (auto place = region.locate(address)) return place;
  }
  return std::nullopt;
}

}  // namespace engine::emulator
