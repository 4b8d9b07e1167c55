// Each kernel's speed against its FLOPs for each byte, under the roofs that the machine's limits make.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tools/profile/views.hpp"
#include "tools/report/chart.hpp"
#include "tools/report/markup.hpp"

namespace engine::profile {
namespace {

using report::Series;

// With two roofs and the other ops, that uses every colour once.
constexpr std::size_t kOpsNamed = 4;

constexpr const char* kCaption =
    "Each mark is a kernel: point at it for its layer. Under the slope, memory bandwidth is the limit, and under the "
    "level, arithmetic. Kernels that only copy are left out. FLOPs and bytes are the op's textbook counts, so a kernel "
    "that skips work or reads from the cache can lie above the line.";

double intensity_of(const KernelRow& row) { return static_cast<double>(row.flops) / static_cast<double>(row.bytes); }

// The ops that take the most time have a series each.
std::vector<Series> plot_kernels(const Profile& profile) {
  std::map<std::string, double> seconds;
  for (const KernelRow& row : profile.kernels) {
    if (row.flops > 0) seconds[row.op] += cost_of(row);
  }
  std::vector<Series> all;
  all.reserve(seconds.size());
  for (const auto& [op, ignored] : seconds) all.push_back({.name = op, .marks = Series::Marks::kPoints});
  std::ranges::stable_sort(all, std::greater(), [&](const Series& series) { return seconds[series.name]; });
  if (all.size() > kOpsNamed + 1) {
    all.resize(kOpsNamed + 1);
    all.back().name = "other ops";
  }
  for (const KernelRow& row : profile.kernels) {
    const std::optional<bench::Pace> pace = profile.pace_of(row);
    if (!pace || row.flops == 0) continue;
    std::ranges::find(all.begin(), all.end() - 1, row.op, &Series::name)
        ->points.push_back({intensity_of(row), pace->flops_per_second / 1e9,
                            fmt::format("{}, {}, {}: {:.3f} ms, {:.0f}% of the limit", row.layer, row.op, row.kernel,
                                        1000 * cost_of(row), 100 * pace->share)});
  }
  return all;
}

Series plot_roof(std::string_view precision, double flops_per_second, double bytes_per_second,
                 const std::vector<Series>& kernels) {
  const double ridge = flops_per_second / bytes_per_second;
  double lowest = ridge;
  double highest = ridge;
  for (const Series& series : kernels) {
    for (const report::Point& point : series.points) {
      lowest = std::min(lowest, point.x);
      highest = std::max(highest, point.x);
    }
  }
  const std::vector<double> ticks = report::choose_ticks(lowest, highest, true);
  Series roof{.name = fmt::format("the limit in {}: {:.1f} GB/s, then {:.0f} GFLOP/s", precision,
                                  bytes_per_second / 1e9, flops_per_second / 1e9),
              .marks = Series::Marks::kLine};
  for (const double intensity : {ticks.front(), ridge, ticks.back()}) {
    roof.points.push_back({intensity, std::min(intensity * bytes_per_second, flops_per_second) / 1e9});
  }
  return roof;
}

}  // namespace

std::string to_roofline(const Profile& profile) {
  const std::vector<Series> kernels = plot_kernels(profile);
  report::Chart chart{.title = profile.title,
                      .x = {"FLOPs for each byte", true},
                      .y = {"GFLOP/s", true},
                      .series = kernels,
                      .caption = kCaption};
  if (const std::optional<bench::Roofs>& roofs = profile.roofs) {
    for (const Precision precision : kPrecisions) {
      const std::optional<double> peak = roofs->flops_per_second(precision);
      const bool is_used = std::ranges::count(profile.kernels, precision, &KernelRow::precision) > 0;
      if (peak && (is_used || !is_16_bit(storage_of(precision))))
        chart.series.push_back(plot_roof(to_string(precision), *peak, roofs->bytes_per_second, kernels));
    }
  }
  return fmt::format("{}<div style=\"max-width: 44em\">{}</div></html>\n",
                     report::open_page("Roofline of one training step"), to_html(chart));
}

}  // namespace engine::profile
