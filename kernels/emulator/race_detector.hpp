// Finds races: two threads use the same byte with nothing to order them, and not both to read it or both atomically.
// The order in which they happened to run does not matter.
//
// A clock ticks at everything that orders accesses, and each word remembers who used it and when.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "kernels/emulator/access.hpp"
#include "kernels/grid.hpp"

namespace engine::emulator {

struct Race {
  static constexpr int kInAnotherBlock = -1;

  Verb rival_verb = Verb::kRead;  // kStartCopy if the rival's cp.async is still under way
  int rival_thread = 0;
  CodeAddress rival_code = nullptr;
};

class RaceDetector {
 public:
  void start_launch() { launch_start_ = ++now_; }
  void start_block() { block_start_ = last_barrier_ = ++now_; }
  void pass_barrier() { last_barrier_ = ++now_; }
  void pass_warp_barrier(int warp) { last_warp_barrier_[warp] = ++now_; }
  void pass_fence() { last_fence_ = ++now_; }

  // Records an access, and returns the race that it is part of.
  std::optional<Race> record(int thread, Space space, const Access& access);

 private:
  using Time = std::uint64_t;
  static constexpr std::uintptr_t kWordBytes = 4;
  static constexpr std::uintptr_t kPageWords = 256;

  struct Use {
    Time time : 48 = 0;
    Time thread : 12 = 0;
    Time bytes : 4 = 0;  // one bit for each byte of the word
    CodeAddress code = nullptr;
  };

  struct History {
    // For kRead, kAtomic and kWrite. Two distinct threads are enough: whoever comes next differs from one of them.
    std::array<std::array<Use, 2>, 3> uses{};
    Use copy;  // a cp.async that is under way; a barrier does not finish it
  };

  History& history_of(std::uintptr_t word);
  bool comes_before(const Use& use, int thread, Space space) const;
  std::optional<Race> record_word(History& history, const Use& use, Verb verb, Space space) const;

  Time now_ = 0;
  Time launch_start_ = 0;
  Time block_start_ = 0;
  Time last_barrier_ = 0;
  Time last_fence_ = 0;
  Time last_global_atomic_ = 0;
  std::array<Time, kMaxThreadsPerBlock / kWarpLanes> last_warp_barrier_{};
  std::unordered_map<std::uintptr_t, std::array<History, kPageWords>> pages_;
};

}  // namespace engine::emulator
