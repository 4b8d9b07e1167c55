// The cards that the emulator can imitate, and that a plan can be made for.
#pragma once

#include <span>
#include <string_view>

#include "core/device/target.hpp"

namespace engine {

// What the driver keeps of a card's memory for its context and our code. An estimate: it varies with the driver.
constexpr Index kDriverOverheadBytes = Index{400} << 20;

struct Card {
  std::string_view key;  // as --target spells it
  Target target;
  Index memory_bytes = 0;

  Index usable_bytes() const { return memory_bytes - kDriverOverheadBytes; }
};

inline std::span<const Card> all_cards() {
  constexpr Index kKiB = 1024;
  constexpr Index kMiB = 1024 * kKiB;
  // Each target is: name, SMs, compute capability, shared memory for a block that opts in.
  static const Card cards[] = {
      {"gtx1050ti", {"GeForce GTX 1050 Ti", 6, 61, 48 * kKiB}, 4096 * kMiB},
      {"gtx1060", {"GeForce GTX 1060", 10, 61, 48 * kKiB}, 6144 * kMiB},
      {"t4", {"Tesla T4", 40, 75, 64 * kKiB}, 15360 * kMiB},
      {"rtx2080", {"GeForce RTX 2080", 46, 75, 64 * kKiB}, 8192 * kMiB},
      {"a100", {"A100", 108, 80, 163 * kKiB}, 40960 * kMiB},
      {"h100", {"H100", 132, 90, 227 * kKiB}, 81559 * kMiB},
  };
  return cards;
}

// In any letter case. Throws BadInput.
const Card& find_card(std::string_view key);

}  // namespace engine
