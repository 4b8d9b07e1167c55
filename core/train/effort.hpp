#pragma once

#include "core/tensor_type.hpp"

namespace engine {

// What training has taken, with no start-up, testing or saving.
struct Effort {
  Index steps = 0;
  Index images = 0;
  double seconds = 0;

  // The parts of `seconds` that the host spent on streamed input, and what it sent. All are 0 for resident input.
  double preparing_seconds = 0;
  double copying_seconds = 0;
  Index bytes_sent = 0;

  // The part for which the step was held up by summing gradients with other ranks.
  double communicating_seconds = 0;

  double percent_communicating() const { return seconds > 0 ? 100 * communicating_seconds / seconds : 0; }
};

}  // namespace engine
