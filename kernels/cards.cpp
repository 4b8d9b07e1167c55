#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/nearest_name.hpp"
#include "core/text.hpp"
#include "kernels/devices.hpp"

namespace engine {
namespace {

constexpr Index kKiB = 1024;
constexpr Index kMiB = 1024 * kKiB;

}  // namespace

std::span<const Card> all_cards() {
  // Each target is: name, multiprocessors, compute capability, shared memory for a block that opts in.
  static const std::vector<Card> cards = {
      {"gtx1050ti", {"GeForce GTX 1050 Ti", 6, 61, 48 * kKiB}, 4096 * kMiB},
      {"gtx1060", {"GeForce GTX 1060", 10, 61, 48 * kKiB}, 6144 * kMiB},
      {"t4", {"Tesla T4", 40, 75, 64 * kKiB}, 15360 * kMiB},
      {"rtx2080", {"GeForce RTX 2080", 46, 75, 64 * kKiB}, 8192 * kMiB},
      {"a100", {"A100", 108, 80, 163 * kKiB}, 40960 * kMiB},
      {"h100", {"H100", 132, 90, 227 * kKiB}, 81559 * kMiB},
  };
  return cards;
}

const Card& find_card(std::string_view key) {
  std::vector<std::string_view> keys;
  for (const Card& card : all_cards()) {
    if (equal_ignoring_case(card.key, key)) return card;
    keys.push_back(card.key);
  }
  throw BadInput(fmt::format(
      "--target {} is not a known card.{} Choose one of {}, or describe one: memory=12GiB,sm=86,processors=28.", key,
      did_you_mean(key, keys), fmt::join(keys, ", ")));
}

}  // namespace engine
