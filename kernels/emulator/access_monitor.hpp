// Watches the accesses of a checked kernel's threads: it keeps them in bounds, looks for races, and counts them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/devices.hpp"
#include "kernels/emulator/access_counter.hpp"
#include "kernels/emulator/global_memory.hpp"
#include "kernels/emulator/race_detector.hpp"
#include "kernels/emulator/stream.hpp"
#include "kernels/fault.hpp"

namespace engine::emulator {

class AccessMonitor {
 public:
  AccessMonitor(const EmulatorOptions& options, const GlobalMemory& global, const Region& shared)
      : global_races_(options.global_races), counting_(options.counts != nullptr), global_(global), shared_(shared) {}

  RaceDetector& races() { return races_; }
  AccessCounter* counter() { return counting_ ? &counter_ : nullptr; }

  void start_block(const Kernel& kernel);

  // Called before the access is made. Memory that is neither global nor shared, nor near them, is passed over.
  std::optional<Fault> note(int thread, const Access& access);

  // Threads that all write the same value to one place do no harm. Whether a write changed the value is known only
  // after it, so each thread calls this when it stops.
  std::optional<Fault> settle_writes();

 private:
  struct Place {
    Space space;
    Index offset;
    std::string_view name;
  };

  struct DoubtfulWrite {
    Access access;
    Place place;
    Race race;
    std::array<std::byte, 16> before;
  };

  std::optional<Place> find(const Access& access) const;
  std::optional<std::string> locate_stray(const Access& access) const;
  static Fault describe(const Access& access, const Place& place, const Race& race);

  bool global_races_;
  bool counting_;
  const GlobalMemory& global_;
  const Region& shared_;
  std::span<SharedVariable> variables_;
  RaceDetector races_;
  AccessCounter counter_;
  std::vector<DoubtfulWrite> doubtful_writes_;
};

}  // namespace engine::emulator
