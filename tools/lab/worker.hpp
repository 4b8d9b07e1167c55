// The process in which a submission runs. It leaves files that say what happened, and passes no judgement on values.
#pragma once

#include <filesystem>

#include "core/device/device.hpp"
#include "tools/lab/exercise.hpp"
#include "tools/lab/finding.hpp"

namespace engine::lab {

// It is plain bytes, so that a signal handler can write it.
struct Mishap {
  Kind kind = Kind::kCrash;
  // An index beyond an array's declared size. It may be meant, as in tile[0][i], so it counts only if something fails.
  bool is_suspicion = false;
  int case_number = -1;
  std::array<std::uintptr_t, 32> calls{};  // offsets in the module, innermost first
  std::uintptr_t rival = 0;                // the other access of a race
  std::array<char, 512> text{};
};

// It exists once the device is open, so whatever goes wrong after that is the submission's doing.
constexpr std::string_view kMishapsName = "mishaps";

// It holds each tensor of that case after the call, end to end, in the order of the function's parameters.
inline std::string tensors_name(int case_number) { return "case-" + std::to_string(case_number); }

// Runs the module in `folder` on each case, until the first mishap or until it has had `seconds` of the CPU.
[[noreturn]] void run_cases(Device& device, const Exercise& exercise, const std::filesystem::path& folder,
                            std::uint64_t seed, double seconds);

}  // namespace engine::lab
