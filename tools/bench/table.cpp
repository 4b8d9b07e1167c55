#include "tools/bench/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/ladders.hpp"
#include "tools/report/tables.hpp"

namespace engine::bench {
namespace {

using report::format_number;

constexpr int kRungColumn = 1;

std::string name_of(const Measurement& entry) {
  const Implementation& kernel = *entry.implementation;
  return fmt::format("{}{}{}", kernel.name,
                     kernel.precision == Precision::kFp32 ? "" : fmt::format(" ({})", to_string(kernel.precision)),
                     entry.is_default ? " (default)" : "");
}

Cells row_of(const Measurement& entry, const Problem& problem, const std::optional<Roofs>& roofs) {
  const Implementation& kernel = *entry.implementation;
  const auto rung = rung_number(kernel.op, kernel.name);
  Cells row{name_of(entry), rung ? std::to_string(*rung) : ""};
  if (entry.outcome != Outcome::kRight) {
    row.push_back((entry.outcome == Outcome::kWrong ? "WRONG: " : "refuses: ") + entry.reason);
  } else if (const std::optional<Timing>& timing = entry.timing) {
    row.push_back(format_number(1000 * timing->median));
    row.push_back(timing->trials > 1 ? fmt::format("{:.1f}%", 100 * timing->spread / timing->median) : "");
    if (roofs) {
      add_pace(row, pace_of(problem.op->flops(problem.inputs), problem.op->bytes(problem.inputs), timing->median,
                            kernel.precision, *roofs));
    }
  } else if (entry.counts) {
    add_counts(row, *entry.counts);
  } else {
    row.emplace_back("right");
  }
  return row;
}

}  // namespace

std::string format_flops(Index flops) {
  for (const auto& [unit, prefix] : {std::pair(1e9, 'G'), std::pair(1e6, 'M'), std::pair(1e3, 'k')}) {
    const double amount = static_cast<double>(flops) / unit;
    if (amount >= 1) return fmt::format("{} {}FLOP", format_number(amount), prefix);
  }
  return fmt::format("{} FLOP", flops);
}

void add_pace_headings(Cells& row) { row.insert(row.end(), {"GFLOP/s", "GB/s", "Of limit", "Bound by"}); }

void add_pace(Cells& row, const Pace& pace) {
  row.insert(row.end(), {format_number(pace.flops_per_second / 1e9), format_number(pace.bytes_per_second / 1e9),
                         fmt::format("{:.0f}%", 100 * pace.share), std::string(to_string(pace.bound))});
}

void add_count_headings(Cells& row) {
  row.insert(row.end(), {"Transactions", "Global requests", "Sectors each", "Shared requests", "Conflicts", "Barriers",
                         "Warp instructions"});
}

void add_counts(Cells& row, const AccessCounts& counts) {
  row.insert(row.end(), {std::to_string(transactions(counts)), std::to_string(counts.global_requests),
                         counts.global_requests > 0 ? fmt::format("{:.1f}", counts.sectors_per_request()) : "",
                         std::to_string(counts.shared_requests), std::to_string(counts.bank_conflicts),
                         std::to_string(counts.barriers), std::to_string(counts.warp_instructions)});
}

std::string to_table(const Contest& contest, const std::optional<Roofs>& roofs) {
  const bool is_timed = std::ranges::any_of(contest.ranking, [](const auto& entry) { return !!entry.timing; });
  const bool is_counted = std::ranges::any_of(contest.ranking, [](const auto& entry) { return !!entry.counts; });
  Cells headings{"Kernel", "Rung"};
  if (is_timed) headings.insert(headings.end(), {"Median ms", "Spread"});
  if (is_timed && roofs) add_pace_headings(headings);
  if (is_counted) add_count_headings(headings);
  if (!is_timed && !is_counted) headings.emplace_back("Result");

  std::vector<Cells> rows{headings};
  for (const Measurement& entry : contest.ranking) rows.push_back(row_of(entry, contest.problem, roofs));
  std::string sides = is_counted ? "lrrrrrrrr" : is_timed ? "lrrrrrrl" : "lr";
  if (std::all_of(rows.begin() + 1, rows.end(), [](const Cells& row) { return row[kRungColumn].empty(); })) {
    for (Cells& row : rows) row.erase(row.begin() + kRungColumn);
    sides.erase(kRungColumn, 1);
  }
  return engine::to_table(rows, sides);
}

std::string to_table(std::vector<LineCounts> lines, std::size_t most) {
  std::ranges::stable_sort(lines, std::greater(), [](const LineCounts& line) {
    return std::pair(transactions(line.counts), line.counts.warp_instructions);
  });
  std::vector<Cells> rows{{"Source line"}};
  add_count_headings(rows[0]);
  for (const LineCounts& line : std::span(lines).first(std::min(most, lines.size()))) {
    add_counts(rows.emplace_back(Cells{fmt::format("{}:{}", line.file, line.line)}), line.counts);
  }
  if (lines.size() > most) rows.push_back({fmt::format("and {} more, which --json lists", lines.size() - most)});
  return engine::to_table(rows, "lrrrrrrr");
}

}  // namespace engine::bench
