// A mistake that the emulator has caught a kernel making.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "kernels/counts.hpp"

namespace engine {

enum class FaultKind : std::uint8_t { kOutOfBounds, kRace, kDivergence, kCrash };

struct Fault {
  FaultKind kind = FaultKind::kCrash;
  std::string reason;
  CodeAddress code = nullptr;     // what the thread was doing, if that is known
  CodeAddress rival = nullptr;    // the other access of a race
  const void* address = nullptr;  // the memory concerned
};

class KernelFault : public std::runtime_error {
 public:
  // `place` names the kernel, the block or the thread, and ends with its own punctuation.
  KernelFault(std::string place, Fault fault)
      : std::runtime_error(place + fault.reason), place_(std::move(place)), fault_(std::move(fault)) {}

  const std::string& place() const { return place_; }
  const Fault& fault() const { return fault_; }

 private:
  std::string place_;
  Fault fault_;
};

}  // namespace engine
