#include "tools/report/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "tools/report/figures.hpp"

namespace engine::report {
namespace {

using results::CurvePoint;
using results::Measures;

constexpr double kMiB = 1 << 20;
constexpr const char* kNoGpu = "Not available: no GPU was measured.";

// One series for each machine, net and device.
std::vector<Series> against_width(const Machines& machines,
                                  const std::function<Reading(const Results&, const Configuration&)>& figure) {
  std::vector<Series> all;
  for (const Results& machine : machines) {
    std::map<std::string, std::vector<Point>> lines;
    for (const Configuration* run : by_width(machine)) {
      if (const Reading value = figure(machine, *run)) {
        lines[fmt::format("{}: {} on {}", machine.machine.name, run->net, run->device)].push_back(
            {static_cast<double>(run->width.value_or(0)), *value});
      }
    }
    for (auto& [name, points] : lines) {
      std::ranges::sort(points, {}, &Point::x);
      all.push_back({name, std::move(points)});
    }
  }
  return all;
}

Chart memory_chart(const Machines& machines) {
  const auto planned = [](const Results& /*machine*/, const Configuration& run) {
    return run.planned_bytes ? Reading(static_cast<double>(*run.planned_bytes) / kMiB) : std::nullopt;
  };
  Chart chart{"Memory against width",
              {"Width", true},
              {"Planned memory, MiB", true},
              against_width(machines, planned),
              "A dashed line is what a card has left for the plan. Its marker is the largest width predicted to fit."};
  for (const Results& machine : machines) {
    for (const results::WidthLimit& limit : machine.limits) {
      const std::string name =
          limit.device.empty() ? limit.card + ", predicted" : machine.machine.name + ": " + limit.card;
      if (std::ranges::count(chart.series, name, &Series::name) > 0) continue;
      const Point edge{static_cast<double>(limit.predicted_width), static_cast<double>(limit.capacity_bytes) / kMiB};
      chart.series.push_back({name, {edge}, true});
    }
  }
  return chart;
}

// Table 1's rows, and the widest of Table 2's: a line for every width would hide them all.
std::vector<const Configuration*> highlights(const Results& machine) {
  std::vector<const Configuration*> runs = each_net_once(machine);
  std::map<std::string, const Configuration*> widest;
  for (const Configuration* run : by_width(machine)) {
    if (!run->timing) continue;
    const Configuration*& best = widest[run->device];
    if (best == nullptr || run->width > best->width) best = run;
  }
  for (const auto& [device, run] : widest) {
    if (std::ranges::count(runs, run) == 0) runs.push_back(run);
  }
  return runs;
}

std::string name_of(const Configuration& run) { return fmt::format("{}, {}", title_of(run), run.device); }

std::vector<Series> sampled(const Results& machine, Reading Measures::* measure) {
  std::vector<Series> all;
  for (const Configuration* run : highlights(machine)) {
    Series& series = all.emplace_back(Series{name_of(*run)});
    for (const results::Sample& sample : run->samples) {
      if (const Reading value = sample.measures.*measure) series.points.push_back({sample.seconds, *value});
    }
  }
  return all;
}

std::vector<Series> learnt(const Results& machine, Reading CurvePoint::* score) {
  std::vector<Series> all;
  for (const Configuration* run : highlights(machine)) {
    Series& series = all.emplace_back(Series{name_of(*run)});
    for (const CurvePoint& point : run->curve) {
      if (const Reading value = point.*score) series.points.push_back({point.epoch, *value});
    }
  }
  return all;
}

}  // namespace

std::vector<Chart> charts_by_width(const Machines& machines) {
  const auto seconds = [](const Results& /*machine*/, const Configuration& run) { return epoch_seconds(run); };
  return {{"Time against width",
           {"Width", true},
           {"Seconds an epoch", true},
           against_width(machines, seconds),
           "Table 2 says which times are extrapolated."},
          {"Speedup against width",
           {"Width", true},
           {"CPU time / GPU time"},
           against_width(machines, speedup),
           "Each GPU is set against its own machine's CPU.",
           "Not available: it needs a CPU time and a GPU time."},
          memory_chart(machines)};
}

std::vector<Chart> charts_over_time(const Results& machine) {
  const Axis time{"Seconds of training"};
  std::vector<Chart> charts{
      {"Host CPU utilisation", time, {"Percent of one core"}, sampled(machine, &Measures::cpu_percent)},
      {"GPU utilisation", time, {"Percent of the time"}, sampled(machine, &Measures::gpu_percent)},
      {"Training loss",
       {"Epochs", true},
       {"Loss"},
       learnt(machine, &CurvePoint::train_loss),
       "An extrapolated run stops within its first epoch."},
      {"Test accuracy",
       {"Epochs"},
       {"Percent"},
       learnt(machine, &CurvePoint::test_accuracy),
       "Only runs of whole epochs are tested.",
       "Not available: no run took a whole epoch."}};
  if (std::ranges::none_of(machine.configurations, is_on_gpu)) {
    charts[1].if_empty = kNoGpu;
  } else {
    charts.insert(charts.begin() + 2, {"GPU memory-bandwidth utilisation",
                                       time,
                                       {"Percent of the time"},
                                       sampled(machine, &Measures::gpu_bandwidth_percent)});
  }
  return charts;
}

}  // namespace engine::report
