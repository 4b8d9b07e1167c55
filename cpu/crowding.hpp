// On a shared machine, a thread that has lost its core keeps all the others spinning at the next barrier, and two
// threads can be ten times slower than one. So threads that have had to queue for a core are left out for a while.
// Results do not change, since tasks are cut for the threads that were asked for, whoever runs them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace engine::cpu {

class Crowding {
 public:
  using Clock = std::chrono::steady_clock;

  // Several of the scheduler's time slices.
  static constexpr auto kPeriod = std::chrono::milliseconds(20);

  int threads_to_use(int wanted) const { return std::max(wanted - left_out_, 1); }
  bool is_due(Clock::time_point now) const { return now - last_review_ >= kPeriod; }

  // `queued` is the time that the threads have spent waiting for a core, in all, since the last review.
  void review(int wanted, Clock::duration queued, Clock::time_point now) {
    const double cores_short = std::chrono::duration<double>(queued) / (now - last_review_);
    last_review_ = now;
    if (cores_short > kTolerated && threads_to_use(wanted) > 1) {
      // A thread that shares its core with one other program queues for half of the time.
      left_out_ = std::min(left_out_ + static_cast<int>(std::ceil(2 * cores_short)), wanted - 1);
      next_trial_ = now + pause_;
      pause_ = std::min<Clock::duration>(4 * pause_, kLongestPause);
    } else if (left_out_ == 0) {
      pause_ = std::max<Clock::duration>(pause_ / 2, kPeriod);
    } else if (now >= next_trial_) {
      left_out_ = 0;
    }
  }

 private:
  static constexpr double kTolerated = 0.3;
  static constexpr auto kLongestPause = std::chrono::seconds(2);

  int left_out_ = 0;
  Clock::time_point last_review_ = Clock::now();
  Clock::time_point next_trial_;
  Clock::duration pause_ = kPeriod;  // before all are tried again. It grows for as long as the trials fail
};

}  // namespace engine::cpu
