// Finds two threads that touch one byte, at least one of them writing it, with nothing to order them. It judges by
// CUDA's rules, and so finds a race whichever thread happened to win it.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "kernels/emulator/ptx/program.hpp"

namespace engine::emulator {

// An instruction, as reached by one chain of calls.
using Site = std::uint32_t;

enum class Verb : std::uint8_t { kRead, kAtomic, kWrite, kStartCopy, kFinishCopy };

struct Access {
  Space space = Space::kShared;
  std::uint64_t address = 0;  // in shared memory, from its start
  std::uint32_t bytes = 0;
  Verb verb = Verb::kRead;
  int thread = 0;
  Site site = 0;
  bool changes_nothing = false;  // threads may all write one value
};

struct Race {
  static constexpr int kInAnotherBlock = -1;

  Verb rival_verb = Verb::kRead;
  int rival_thread = 0;
  Site rival_site = 0;
};

// One serves one launch, on one host thread.
class RaceDetector {
 public:
  RaceDetector(std::uint32_t shared_bytes, bool watches_global);

  bool watches(Space space) const { return space == Space::kShared || (space == Space::kGlobal && watches_global_); }

  void start_block() { block_start_ = last_barrier_ = ++now_; }
  void pass_barrier() { last_barrier_ = ++now_; }
  void pass_fence() { last_fence_ = ++now_; }
  void sync_warp(int warp, Mask lanes);

  // Most reads of shared memory are of words that other threads have just read, and these can be passed over.
  bool is_known_read(int warp, std::uint32_t offset, std::uint32_t bytes) const {
    const Time own = warp_epoch(warp);
    bool known = true;
    for (std::uint32_t word = offset / kWordBytes; word * kWordBytes < offset + bytes; ++word) {
      known &= much_read_[word] == last_barrier_ * kWarps || much_read_[word] == own;
    }
    return known;
  }

  std::optional<Race> record(const Access& access);

 private:
  using Time = std::uint64_t;
  static constexpr std::uint32_t kWordBytes = 4;
  static constexpr std::uint32_t kPageWords = 256;
  static constexpr int kThreads = 1024;
  static constexpr int kWarps = kThreads / kLanes + 1;

  struct Use {
    Time time = 0;
    Site site = 0;
    std::uint16_t thread = 0;
    std::uint8_t bytes = 0;  // a bit for each byte of the word
  };

  // Two unordered uses of each kind are enough: at most one of them is by the thread that comes next.
  struct History {
    std::array<std::array<Use, 2>, 3> uses;  // by Verb
    Use copy;                                // a cp.async that has not landed
  };

  // A number for the time since a warp's last barrier of either kind, which no other warp shares.
  Time warp_epoch(int warp) const { return std::max(last_barrier_, last_warp_sync_[warp]) * kWarps + 1 + warp; }
  bool comes_before(const Use& use, int thread, Space space) const;
  History& history_of(Space space, std::uint64_t word);
  std::optional<Race> record_word(std::uint64_t word, const Use& use, const Access& access);

  bool watches_global_;
  Time now_ = 0;
  Time block_start_ = 0;
  Time last_barrier_ = 0;
  Time last_fence_ = 0;
  Time last_global_atomic_ = 0;
  std::array<Time, kWarps> last_warp_sync_{};
  std::array<Time, kThreads> last_lane_sync_{};
  std::vector<History> shared_;
  std::vector<Time> much_read_;  // for each shared word, the epoch in which two threads read it whole
  std::unordered_map<std::uint64_t, std::array<History, kPageWords>> global_;
  std::pair<std::uint64_t, History*> last_page_{};
};

}  // namespace engine::emulator
