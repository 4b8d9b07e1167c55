#include "kernels/emulator/checks/counts.hpp"

#include <algorithm>

namespace engine::emulator {
namespace {

constexpr std::uint32_t kSectorBytes = 32;
constexpr std::uint32_t kBanks = 32;
constexpr std::uint32_t kBankBytes = 4;

// The distinct units that the lanes' addresses lie in.
struct Units {
  Units(const Request& request, Mask lanes, std::uint32_t unit_bytes) {
    const int shift = std::countr_zero(unit_bytes);
    std::int64_t highest = -1;
    for_each_lane(lanes, [&](int lane) {
      const std::int64_t unit = request.offsets[lane] >> shift;
      if (unit == highest || (unit < highest && std::count(values.begin(), values.begin() + count, unit) > 0)) return;
      values[count++] = unit;
      highest = std::max(highest, unit);
    });
  }

  Row<std::uint32_t> values;
  int count = 0;
};

// The banks deliver 128 bytes in a pass, so wide accesses are served half or a quarter of a warp at a time.
// Only lanes that are served together can conflict.
Index bank_conflicts(const Request& request) {
  const std::uint32_t unit_bytes = std::max(request.bytes, kBankBytes);
  const std::uint32_t together = kBanks * kBankBytes / unit_bytes;
  Index conflicts = 0;
  for (std::uint32_t first = 0; first < kLanes; first += together) {
    const Units units(request, request.lanes & kAllLanes >> (kLanes - together) << first, unit_bytes);
    std::array<std::uint8_t, kBanks> waiting{};
    std::uint8_t passes = 1;
    for (int at = 0; at < units.count; ++at) passes = std::max(passes, ++waiting[units.values[at] & (together - 1)]);
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace

void count_request(const Request& request, AccessCounts& counts) {
  if (request.region.space == Space::kShared) {
    ++counts.shared_requests;
    counts.bank_conflicts += bank_conflicts(request);
  } else if (request.region.space == Space::kGlobal) {
    ++counts.global_requests;
    counts.global_sectors += Units(request, request.lanes, kSectorBytes).count;
    const Index bytes = Index{request.bytes} * Units(request, request.lanes, std::bit_ceil(request.bytes)).count;
    counts.least_global_sectors += ceil_div(bytes, kSectorBytes);
  } else if (request.region.space == Space::kConstant) {
    counts.constant_replays += Units(request, request.lanes, 1).count - 1;
  }
}

void collect_counts(const ThreadBlock& block, CountsByCode& total) {
  for (const CallPath& path : block.paths) {
    const Function& function = *path.function;
    for (std::size_t number = 0; number < function.blocks.size(); ++number) {
      const BasicBlock& code = function.blocks[number];
      const CallPath::Visits visits = path.visits[number];
      if (visits.warps == 0) continue;
      for (std::uint32_t at = code.first; at < code.end + (code.exit == Exit::kNext ? 0 : 1); ++at) {
        AccessCounts counts = path.counts[at];
        if (function.origins[at].is_ptx) {
          counts.warp_instructions = visits.warps;
          counts.lane_instructions = visits.lanes;
        }
        if (function.origins[at].is_tensor) counts.tensor_instructions = visits.warps;
        if (counts != AccessCounts()) total[path.stack_at(function.code[at])] += counts;
      }
    }
  }
}

}  // namespace engine::emulator
