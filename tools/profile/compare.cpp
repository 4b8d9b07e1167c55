// Two runs may fuse differently, so their kernels need not pair off. A layer's pass is in both, and is what is
// compared.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "tools/profile/views.hpp"
#include "tools/support/columns.hpp"

namespace engine::profile {
namespace {

constexpr std::size_t kRowsShown = 20;

struct Side {
  double cost = 0;  // milliseconds, or transactions
  std::vector<std::string> kernels;
};

struct Change {
  std::string layer;
  std::string pass;
  std::array<Side, 2> sides;

  double size() const { return std::abs(sides[1].cost - sides[0].cost); }
};

Cells to_cells(const Change& change, int decimals) {
  const auto& [before, after] = change.sides;
  const auto names = [](const Side& side) {
    return side.kernels.empty() ? "none" : fmt::to_string(fmt::join(side.kernels, ", "));
  };
  return {change.layer,
          change.pass,
          fmt::format("{:.{}f}", before.cost, decimals),
          fmt::format("{:.{}f}", after.cost, decimals),
          fmt::format("{:+.{}f}", after.cost - before.cost, decimals),
          before.cost > 0 && after.cost > 0 ? fmt::format("{:.2f}x", after.cost / before.cost) : "",
          before.kernels == after.kernels ? "" : fmt::format("{} -> {}", names(before), names(after))};
}

}  // namespace

void require_comparable(const Profile& before, bool after_is_timed) {
  if (before.step.has_value() == after_is_timed) return;
  throw BadInput("--compare: one run has times, and the other the emulator's counts. They cannot be compared.");
}

std::string compare(const Profile& before, const Profile& after) {
  const bool is_timed = after.step.has_value();
  require_comparable(before, is_timed);
  std::vector<Change> changes;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  Change total{.layer = "All kernels"};
  for (const std::size_t side : {0, 1}) {
    for (const KernelRow& row : (side == 0 ? before : after).kernels) {
      const auto [place, is_new] = places.emplace(std::pair(row.layer, row.pass), changes.size());
      if (is_new) changes.push_back({row.layer, row.pass});
      const double cost = is_timed ? 1000 * cost_of(row) : cost_of(row);
      changes[place->second].sides[side].cost += cost;
      changes[place->second].sides[side].kernels.push_back(row.kernel);
      total.sides[side].cost += cost;
    }
  }
  std::ranges::stable_sort(changes, std::greater(), &Change::size);

  const int decimals = is_timed ? 3 : 0;
  std::vector<Cells> table{{"Layer", "Pass", "Before", "After", "Change", "Ratio", "Kernels, where they differ"}};
  for (const Change& change : std::span(changes).first(std::min(changes.size(), kRowsShown))) {
    table.push_back(to_cells(change, decimals));
  }
  if (changes.size() > kRowsShown)
    table.push_back({fmt::format("and {} smaller changes", changes.size() - kRowsShown)});
  table.push_back(to_cells(total, decimals));
  if (before.step && after.step) {
    table.push_back(
        to_cells({"A real step", "", {{{1000 * before.step->median}, {1000 * after.step->median}}}}, decimals));
  }
  return fmt::format("\nBefore  {}\nAfter   {}\n\nThe largest changes, in {}\n{}", printable(before.title),
                     printable(after.title), is_timed ? "ms" : "transactions (modelled)", to_table(table, "llrrrr"));
}

}  // namespace engine::profile
