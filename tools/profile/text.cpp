#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "tools/bench/problems.hpp"
#include "tools/bench/table.hpp"
#include "tools/profile/views.hpp"

namespace engine::profile {
namespace {

constexpr std::size_t kLinesShown = 15;

void add_cost_headings(Cells& cells, const KernelRow& whole) {
  if (whole.seconds) cells.emplace_back("ms");
  cells.insert(cells.end(), {"Of step", "MFLOP", "MB"});
  if (whole.counts) bench::add_count_headings(cells);
}

void add_cost(Cells& cells, const KernelRow& row, const KernelRow& whole) {
  if (row.seconds) cells.push_back(fmt::format("{:.3f}", 1000 * *row.seconds));
  cells.insert(cells.end(), {fmt::format("{:.1f}%", 100 * cost_of(row) / cost_of(whole)),
                             fmt::format("{:.2f}", static_cast<double>(row.flops) / 1e6),
                             fmt::format("{:.2f}", static_cast<double>(row.bytes) / 1e6)});
  if (row.counts) bench::add_counts(cells, *row.counts);
}

std::string by_kernel(const Profile& profile, const std::vector<KernelRow>& rows, const KernelRow& whole) {
  std::vector<Cells> table{{"Layer", "Pass", "Op", "Kernel"}};
  add_cost_headings(table[0], whole);
  if (profile.roofs) bench::add_pace_headings(table[0]);
  for (const KernelRow& row : rows) {
    Cells& cells = table.emplace_back(Cells{row.layer, row.pass, row.op, row.kernel});
    add_cost(cells, row, whole);
    if (const auto pace = profile.pace_of(row)) bench::add_pace(cells, *pace);
  }
  return to_table(table, whole.counts ? "llllrrrrrrrrrr" : "llllrrrrrrr");
}

std::string by_op(const std::vector<KernelRow>& rows, const KernelRow& whole) {
  std::map<std::string, std::vector<KernelRow>> groups;
  for (const KernelRow& row : rows) groups[row.op].push_back(row);
  std::multimap<double, Cells, std::greater<>> ranked;
  for (const auto& [op, group] : groups) {
    const KernelRow total = total_of(group);
    add_cost(ranked.emplace(cost_of(total), Cells{op, std::to_string(group.size())})->second, total, whole);
  }
  std::vector<Cells> table{{"Op", "Kernels"}};
  add_cost_headings(table[0], whole);
  for (const auto& [cost, cells] : ranked) table.push_back(cells);
  return to_table(table, "lrrrrrrrrrrr");
}

std::string by_line(const std::vector<KernelRow>& rows) {
  CountsByCode all;
  for (const KernelRow& row : rows) {
    for (const auto& [code, counts] : row.counts_by_code) all[code] += counts;
  }
  return bench::to_table(by_source_line(all), kLinesShown);
}

}  // namespace

std::string to_text(const Profile& profile, const std::string& layer) {
  const KernelRow whole = total_of(profile.kernels);
  std::vector<KernelRow> rows = profile.kernels;
  std::erase_if(rows, [&](const KernelRow& row) { return !layer.empty() && !bench::is_under(row.layer, layer); });

  const std::string_view label = whole.counts ? " (modelled)" : "";
  std::string text =
      fmt::format("\nBy kernel{0}\n{1}\nBy op{0}\n{2}", label, by_kernel(profile, rows, whole), by_op(rows, whole));
  if (whole.counts) text += fmt::format("\nBy source line{}\n{}", label, by_line(rows));
  text += fmt::format("\nStep    {} kernels; {}; {} of memory traffic, at the least\n", profile.kernels.size(),
                      bench::format_flops(whole.flops), format_bytes(whole.bytes));
  if (const std::optional<AccessCounts>& counts = whole.counts) {
    text += fmt::format("Counts  {} warp instructions, {} of them on tensor cores; {:.1f} of 32 lanes active\n",
                        counts->warp_instructions, counts->tensor_instructions, counts->active_lanes());
    text += fmt::format("        {} global sectors; {} bank conflicts; {} replays of constant reads\n",
                        counts->global_sectors, counts->bank_conflicts, counts->constant_replays);
  }
  if (const std::optional<bench::Timing>& step = profile.step) {
    text += fmt::format("Time    the kernels add up to {:.3f} ms, which is {:.1f}% of a real step's {:.3f} ms\n",
                        1000 * cost_of(whole), 100 * cost_of(whole) / step->median, 1000 * step->median);
    text += fmt::format("        Medians of {}; the real steps took {:.3f} to {:.3f} ms\n", step->trials,
                        1000 * step->fastest, 1000 * step->slowest);
  }
  if (profile.roofs) text += bench::to_text(*profile.roofs);
  return fmt::format("{}\n{}\n", text, whole.counts ? bench::kCountsNote : bench::kPaceNote);
}

}  // namespace engine::profile
