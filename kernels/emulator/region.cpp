#include "kernels/emulator/region.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace engine::emulator {
namespace {

// The least that any vector access needs. A larger one would leave a wider gap before the guard.
constexpr Index kAlignment = 16;
constexpr Index kCanaryBytes = 1024;

const std::byte* first_overwritten(std::span<const std::byte> canary) {
  if (canary.empty()) return nullptr;
  // This runs after every block, and comparing a canary with itself one byte on is much faster than a loop.
  const bool uniform = std::memcmp(canary.data(), canary.data() + 1, canary.size() - 1) == 0;
  if (uniform && canary.front() == std::byte{kPoison}) return nullptr;
  return &*std::ranges::find_if(canary, [](std::byte value) { return value != std::byte{kPoison}; });
}

}  // namespace

std::string describe_outside(Index offset, std::string_view name, Index bytes) {
  if (offset < 0) return fmt::format("{} bytes before the start of {} ({} bytes)", -offset, name, bytes);
  if (offset < bytes) return fmt::format("across the end of {} ({} bytes)", name, bytes);
  return fmt::format("{} bytes past the end of {} ({} bytes)", offset - bytes, name, bytes);
}

Region::Region(std::string name, Index capacity)
    : name_(std::move(name)), pages_(kCanaryBytes + round_up(capacity, kAlignment)) {
  reset(capacity);
}

void Region::reset(Index bytes) {
  bytes_ = bytes;
  data_ = pages_.end() - round_up(bytes, kAlignment);
  std::fill(data_ - kCanaryBytes, pages_.end(), std::byte{kPoison});
}

std::optional<std::string> Region::find_damage() const {
  const std::byte* damaged = first_overwritten({data_ + bytes_, pages_.end()});
  if (damaged == nullptr) damaged = first_overwritten({data_ - kCanaryBytes, data_});
  return damaged == nullptr ? std::nullopt : locate(damaged);
}

std::optional<std::string> Region::locate(const void* address) const {
  const auto* place = static_cast<const std::byte*>(address);
  if (!pages_.covers_with_guards(place)) return std::nullopt;
  return describe_outside(place - data_, name_, bytes_);
}

}  // namespace engine::emulator
