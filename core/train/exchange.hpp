// Sums the gradients over the ranks, as part of a training step.
#pragma once

#include <memory>
#include <span>

#include "core/step/buckets.hpp"
#include "core/train/team.hpp"

namespace engine {

// Like a launcher's, the work of start(), advance() and finish() takes its turn in the device's stream.
class Exchange {
 public:
  explicit Exchange(Team& team) : team_(team) {}
  virtual ~Exchange() = default;

  Team& team() const { return team_; }
  virtual std::string_view name() const = 0;
  virtual bool can_be_recorded() const = 0;

  // Sums in place, beside the launches that follow.
  virtual void start(std::span<float> bucket, void* stream) = 0;
  virtual void advance() {}
  // The launches that follow see every sum.
  virtual void finish(void* stream) = 0;

  // For how long the exchange held up the latest `steps`, which must have ended. Waiting for a slower rank counts.
  virtual double take_seconds(Index steps) = 0;

 private:
  Team& team_;
};

// Through the team itself, in the host's memory: for the CPU and the emulator.
std::unique_ptr<Exchange> make_host_exchange(Team& team, Device& device);

// A training step's launches, with the exchange's among them.
LaunchList with_exchange(LaunchList launches, std::span<const Bucket> buckets, std::byte* gradients, Exchange& exchange,
                         Device& device);

}  // namespace engine
