#include "kernels/emulator/race_detector.hpp"

#include <algorithm>

namespace engine::emulator {

std::optional<Race> RaceDetector::record(int thread, Space space, const Access& access) {
  if (space == Space::kGlobal && access.verb == Verb::kAtomic) last_global_atomic_ = now_;
  const auto begin = reinterpret_cast<std::uintptr_t>(access.address);
  const std::uintptr_t end = begin + access.bytes;
  for (std::uintptr_t word = begin / kWordBytes * kWordBytes; word < end; word += kWordBytes) {
    const std::uintptr_t from = std::max(begin, word) - word;
    const std::uintptr_t to = std::min(end - word, kWordBytes);
    const Use use{now_, static_cast<Time>(thread), (1U << to) - (1U << from), access.code};
    if (auto race = record_word(history_of(word / kWordBytes), use, access.verb, space)) return race;
  }
  return std::nullopt;
}

RaceDetector::History& RaceDetector::history_of(std::uintptr_t word) {
  return pages_[word / kPageWords][word % kPageWords];
}

bool RaceDetector::comes_before(const Use& use, int thread, Space space) const {
  if (use.time >= block_start_) {
    const int other = use.thread;
    const bool same_warp = other / kWarpLanes == thread / kWarpLanes;
    return use.time < last_barrier_ || other == thread ||
           (same_warp && use.time < last_warp_barrier_[thread / kWarpLanes]);
  }
  // The one way for a block to hand data to another: it fences, and the other learns of that through an atomic.
  const bool handed_over = use.time < last_fence_ && last_global_atomic_ >= block_start_;
  return space == Space::kShared || use.time < launch_start_ || handed_over;
}

std::optional<Race> RaceDetector::record_word(History& history, const Use& use, Verb verb, Space space) const {
  const int thread = use.thread;
  if (verb == Verb::kFinishCopy) history.copy = {};
  if (history.copy.time >= block_start_) {
    return Race{Verb::kStartCopy, static_cast<int>(history.copy.thread), history.copy.code};
  }
  if (verb == Verb::kStartCopy) history.copy = use;

  const Verb kind = std::min(verb, Verb::kWrite);
  std::optional<Race> race;
  // Writes come last, so that a race with another write is returned only when there is no other.
  for (const Verb earlier : {Verb::kRead, Verb::kAtomic, Verb::kWrite}) {
    if (earlier == kind && kind != Verb::kWrite) continue;
    for (const Use& other : history.uses[static_cast<int>(earlier)]) {
      if (race || (other.bytes & use.bytes) == 0 || comes_before(other, thread, space)) continue;
      race = {earlier, other.time < block_start_ ? Race::kInAnotherBlock : static_cast<int>(other.thread), other.code};
    }
  }
  auto& [first, second] = history.uses[static_cast<int>(kind)];
  (comes_before(first, thread, space) ? first : second) = use;
  return race;
}

}  // namespace engine::emulator
