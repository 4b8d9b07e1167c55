#include "kernels/emulator/access_counter.hpp"

#include <algorithm>
#include <utility>

namespace engine::emulator {
namespace {

constexpr Index kSectorBytes = 32;
constexpr Index kBanks = 32;
constexpr Index kBankBytes = 4;

}  // namespace

void AccessCounter::record(int lane, Space space, Index offset, Index bytes, CodeAddress code) {
  auto& [executions, requests] = instructions_[static_cast<int>(space)][code];
  const int execution = executions[lane]++;
  if (execution == std::ssize(requests)) requests.push_back({.bytes = bytes});
  requests[execution].lanes |= 1U << lane;
  requests[execution].offsets[lane] = offset;
}

void AccessCounter::finish_warp() {
  for (const Space space : {Space::kGlobal, Space::kShared}) {
    for (auto& [code, instruction] : instructions_[static_cast<int>(space)]) {
      if (instruction.requests.empty()) continue;
      AccessCounts& counts = counts_[code];
      for (const Request& request : instruction.requests) {
        space == Space::kGlobal ? count_global(request, counts) : count_shared(request, counts);
      }
      instruction.requests.clear();
      instruction.executions = {};
    }
  }
}

void AccessCounter::count_global(const Request& request, AccessCounts& counts) {
  ++counts.global_requests;
  find_units(request, 0, kWarpLanes, kSectorBytes);
  counts.global_sectors += std::ssize(units_);
  find_units(request, 0, kWarpLanes, request.bytes);
  counts.least_global_sectors += ceil_div(std::ssize(units_) * request.bytes, kSectorBytes);
}

// The banks deliver 128 bytes in a pass, so wide accesses are served half or a quarter of a warp at a time.
// Only lanes that are served together can conflict.
void AccessCounter::count_shared(const Request& request, AccessCounts& counts) {
  ++counts.shared_requests;
  const int together = std::clamp<Index>(kBanks * kBankBytes / request.bytes, 1, kWarpLanes);
  for (int first = 0; first < kWarpLanes; first += together) {
    find_units(request, first, together, kBankBytes);
    std::array<int, kBanks> words{};
    for (const Index word : units_) ++words[word % kBanks];
    counts.bank_conflicts += std::max(std::ranges::max(words) - 1, 0);
  }
}

void AccessCounter::find_units(const Request& request, int first_lane, int lanes, Index unit_bytes) {
  units_.clear();
  for (int lane = first_lane; lane < std::min(first_lane + lanes, kWarpLanes); ++lane) {
    if ((request.lanes >> lane & 1U) == 0) continue;
    const Index offset = request.offsets[lane];
    for (Index unit = offset / unit_bytes; unit * unit_bytes < offset + request.bytes; ++unit) {
      if (units_.empty() || units_.back() != unit) units_.push_back(unit);
    }
  }
  std::ranges::sort(units_);
  units_.erase(std::ranges::unique(units_).begin(), units_.end());
}

void AccessCounter::move_into(CountsByCode& total) {
  for (const auto& [code, counts] : std::exchange(counts_, {})) total[code] += counts;
  instructions_ = {};
}

}  // namespace engine::emulator
