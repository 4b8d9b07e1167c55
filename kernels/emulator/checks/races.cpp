#include "kernels/emulator/checks/races.hpp"

#include <algorithm>
#include <utility>

namespace engine::emulator {

RaceDetector::RaceDetector(std::uint32_t shared_bytes, bool watches_global)
    : watches_global_(watches_global), shared_(ceil_div(shared_bytes, kWordBytes)), much_read_(shared_.size()) {}

void RaceDetector::sync_warp(int warp, Mask lanes) {
  last_warp_sync_[warp] = ++now_;
  for_each_lane(lanes, [&](int lane) { last_lane_sync_[warp * kLanes + lane] = now_; });
}

std::optional<Race> RaceDetector::record(const Access& access) {
  if (access.space == Space::kGlobal && access.verb == Verb::kAtomic) last_global_atomic_ = now_;
  // An access is aligned, so it is whole words or else part of one.
  const auto bytes =
      static_cast<std::uint8_t>(((1U << std::min(access.bytes, kWordBytes)) - 1) << access.address % kWordBytes);
  const Use use{now_, access.site, static_cast<std::uint16_t>(access.thread), bytes};
  for (std::uint64_t word = access.address / kWordBytes; word * kWordBytes < access.address + access.bytes; ++word) {
    if (const auto race = record_word(word, use, access)) return race;
  }
  return std::nullopt;
}

RaceDetector::History& RaceDetector::history_of(Space space, std::uint64_t word) {
  if (space == Space::kShared) return shared_[word];
  const std::uint64_t page = word / kPageWords;
  if (last_page_.first != page) last_page_ = {page, global_[page].data()};
  return last_page_.second[word % kPageWords];
}

bool RaceDetector::comes_before(const Use& use, int thread, Space space) const {
  if (use.time >= last_barrier_) {
    const bool same_warp = use.thread / kLanes == thread / kLanes;
    return std::cmp_equal(use.thread, thread) ||
           (same_warp && use.time < std::min(last_lane_sync_[thread], last_lane_sync_[use.thread]));
  }
  // The one way for a block to hand data to another: it fences, and the other learns of that through an atomic.
  return space == Space::kShared || use.time == 0 || use.time >= block_start_ ||
         (use.time < last_fence_ && last_global_atomic_ >= block_start_);
}

std::optional<Race> RaceDetector::record_word(std::uint64_t word, const Use& use, const Access& access) {
  History& history = history_of(access.space, word);
  if (access.verb == Verb::kFinishCopy) history.copy = {};
  if (history.copy.time >= block_start_) return Race{Verb::kStartCopy, history.copy.thread, history.copy.site};
  if (access.verb == Verb::kStartCopy) history.copy = use;

  const Verb kind = std::min(access.verb, Verb::kWrite);
  for (const Verb earlier : {Verb::kRead, Verb::kAtomic, Verb::kWrite}) {
    if (earlier == kind && (kind != Verb::kWrite || access.changes_nothing)) continue;
    for (const Use& other : history.uses[static_cast<int>(earlier)]) {
      if ((other.bytes & use.bytes) == 0 || comes_before(other, use.thread, access.space)) continue;
      return Race{earlier, other.time < block_start_ ? Race::kInAnotherBlock : other.thread, other.site};
    }
  }

  auto& [first, second] = history.uses[static_cast<int>(kind)];
  const bool is_alone = comes_before(first, use.thread, access.space);
  (is_alone ? first : second) = use;
  if (!is_alone && kind == Verb::kRead && access.space == Space::kShared && (first.bytes & use.bytes) == 0xf) {
    const int warp = use.thread / kLanes;
    much_read_[word] = first.thread / kLanes == warp ? warp_epoch(warp) : last_barrier_ * kWarps;
  }
  return std::nullopt;
}

}  // namespace engine::emulator
