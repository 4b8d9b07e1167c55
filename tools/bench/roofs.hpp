// The machine's limits, and how near to them a kernel comes.
#pragma once

#include <optional>

#include "tools/monitor/verdict.hpp"

namespace engine::bench {

struct Roofs {
  double fp32_flops_per_second = 0;
  std::optional<double> tf32_flops_per_second;
  double bytes_per_second = 0;  // of main memory
  double launch_seconds = 0;
  std::optional<double> share_of_cores;  // on the CPU: what its threads got of their cores' time, where 1 is all
  std::optional<double> fp16_flops_per_second;
  std::optional<double> bf16_flops_per_second;

  // Empty if the device lacks that precision.
  std::optional<double> flops_per_second(Precision precision) const;
};

// It takes a second or two. Empty for the emulator. Throws OutOfMemory.
std::optional<Roofs> measure_roofs(Device& device);

// A line for a terminal and, if other programs had the cores, a warning under it.
std::string to_text(const Roofs& roofs);

// A timed kernel beside the roofs, by its op's textbook counts.
struct Pace {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  monitor::Limit bound = monitor::Limit::kArithmetic;  // the roof that it would meet first
  double share = 0;                                    // of that roof, where 1 is all of it
};

Pace pace_of(Index flops, Index bytes, double seconds, Precision precision, const Roofs& roofs);

}  // namespace engine::bench
