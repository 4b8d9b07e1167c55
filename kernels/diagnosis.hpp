// Why a GPU cannot be used. The CUDA runtime gives one error for several causes, and each needs its own remedy.
#pragma once

#include <optional>
#include <string>

namespace engine::gpu {

// What could be learnt about the machine. Versions are in CUDA's form: 12040 is 12.4.
struct Installation {
  int runtime_version = 0;
  int driver_version = 0;   // the newest CUDA that the driver supports; 0 when there is no driver
  std::string start_error;  // why the runtime did not start, if not simply for want of a card
  int device_count = 0;
};

// 12040 as "12.4".
std::string format_version(int version);

std::string explain_missing_driver();

// Empty when GPU `index` is there to be opened.
std::optional<std::string> diagnose(const Installation& installation, int index);

// For a card that the program holds no code for.
std::string explain_unsupported_card(const std::string& name, int compute_capability, int runtime_version);

}  // namespace engine::gpu
