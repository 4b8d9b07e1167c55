#include "tools/report/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "tools/report/figures.hpp"
#include "tools/results/fields.hpp"

namespace engine::report {
namespace {

using results::Outcome;

int decimals_of(double value) {
  return value > 0 ? static_cast<int>(std::clamp(2 - std::floor(std::log10(value)), 0.0, 9.0)) : 0;
}

Cell number_cell(Reading value, std::string_view unit = "") {
  return {value ? format_number(*value) + std::string(unit) : kNotAvailable};
}

Cell percent_cell(Reading percent) { return {percent ? fmt::format("{:.0f}%", *percent) : kNotAvailable}; }

// The course asks of an allocation only whether it is over 90%.
Cell memory_cell(Reading bytes, Reading percent) {
  if (!bytes) return {kNotAvailable};
  Cell cell{format_bytes(static_cast<Index>(std::min(*bytes, 1e18)))};
  if (percent) cell.remark = fmt::format("{:.1f}%{}", *percent, *percent > 90 ? ", over 90%" : "");
  return cell;
}

Cell time_cell(const Configuration& run) {
  if (!run.timing) return {run.outcome == Outcome::kPending ? "not run yet" : std::string(name_of(run.outcome))};
  Cell cell{format_number(run.timing->seconds), std::string(name_of(run.timing->method))};
  if (const Reading spread = run.timing->spread_seconds) {
    cell.text +=
        fmt::format(" ± {:.{}f}", *spread, std::min(decimals_of(*spread), decimals_of(run.timing->seconds) + 1));
  }
  return cell;
}

Row measured_row(const Results& machine, const Configuration& run) {
  const results::Measures& median = run.medians;
  const bool is_baseline = run.device == "cpu" && run.timing;
  return {{title_of(run)},
          {run.device, run.precision},
          time_cell(run),
          is_baseline ? Cell{"baseline"} : number_cell(speedup(machine, run), "x"),
          percent_cell(median.cpu_percent),
          memory_cell(median.host_memory_bytes, median.host_memory_percent),
          percent_cell(median.gpu_percent),
          percent_cell(median.gpu_bandwidth_percent),
          memory_cell(median.gpu_memory_bytes, median.gpu_memory_percent)};
}

Table measured_table(std::string title, const Machines& machines,
                     std::vector<const Configuration*> (*choose)(const Results&)) {
  Table table{std::move(title),
              {"Net", "Device", "Seconds an epoch", "Speedup", "Host CPU", "Host memory", "GPU use", "GPU bandwidth",
               "GPU memory"}};
  for (const Results& machine : machines) {
    Section section{machine.machine.name};
    for (const Configuration* run : choose(machine)) {
      section.rows.push_back(measured_row(machine, *run));
      const std::string where = fmt::format("{}; {}; {}: ", section.machine, title_of(*run), run->device);
      if (!run->message.empty()) table.notes.push_back(where + run->message);
      for (const std::string& warning : run->warnings) table.notes.push_back(where + warning);
    }
    if (!section.rows.empty() && std::ranges::none_of(machine.configurations, is_on_gpu)) {
      table.notes.push_back(fmt::format("{}: no GPU was measured, so there is no speedup.", section.machine));
    }
    table.sections.push_back(std::move(section));
  }
  return table;
}

Table limit_table(const Machines& machines) {
  Table table{"Table 3. A width too large for the GPU",
              {"Net", "Card", "Too large", "Largest that trained", "Largest by the plan", "Its memory"}};
  for (const Results& machine : machines) {
    Section section{machine.machine.name};
    for (const results::WidthLimit& limit : machine.limits) {
      section.rows.push_back(
          {{limit.net},
           {limit.card, limit.device.empty() ? "not in this machine" : limit.device},
           {std::to_string(too_large_width(limit)), limit.too_large_width ? "confirmed" : "predicted"},
           {limit.trained_width ? std::to_string(*limit.trained_width) : kNotAvailable},
           {std::to_string(limit.predicted_width), "predicted"},
           {limit.planned_bytes ? format_bytes(*limit.planned_bytes) : kNotAvailable}});
      if (!limit.message.empty())
        table.notes.push_back(fmt::format("{}; {}: {}", section.machine, limit.card, limit.message));
    }
    table.sections.push_back(std::move(section));
  }
  return table;
}

Table cost_table(const Machines& machines) {
  Table table{"Cost and energy of an epoch",
              {"Net", "Device", "Seconds an epoch", "Dollars", "GPU power", "GPU energy"}};
  for (const Results& machine : machines) {
    Section section{machine.machine.name};
    if (machine.dollars_an_hour) section.machine += fmt::format(", at ${:g} an hour", *machine.dollars_an_hour);
    for (const Configuration& run : machine.configurations) {
      const Reading dollars = epoch_dollars(machine, run);
      const Reading joules = epoch_joules(run);
      if (!dollars && !joules) continue;
      section.rows.push_back({{title_of(run)},
                              {run.device},
                              time_cell(run),
                              number_cell(dollars),
                              number_cell(run.medians.gpu_watts, " W"),
                              number_cell(joules, " J")});
    }
    table.sections.push_back(std::move(section));
  }
  return table;
}

Table without_empty_sections(Table table) {
  std::erase_if(table.sections, [](const Section& section) { return section.rows.empty(); });
  return table;
}

}  // namespace

std::string format_number(double value) {
  return value < 1e12 ? fmt::format("{:.{}f}", value, decimals_of(value)) : fmt::format("{:.3g}", value);
}

std::vector<Table> make_tables(const Machines& machines) {
  std::vector<Table> tables{
      without_empty_sections(measured_table("Table 1. Each net on each device", machines, each_net_once)),
      without_empty_sections(measured_table("Table 2. Rising widths", machines, by_width)),
      without_empty_sections(limit_table(machines))};
  for (Table& table : tables) {
    if (table.sections.empty()) table.notes.emplace_back("These results have nothing for this table.");
  }
  if (Table costs = without_empty_sections(cost_table(machines)); !costs.sections.empty()) {
    tables.push_back(std::move(costs));
  }
  return tables;
}

Table make_verdict_table(const Machines& machines) {
  Table table{"What limits each run", {"Net", "Device", "Limit"}};
  for (const Results& machine : machines) {
    Section section{machine.machine.name};
    for (const Configuration& run : machine.configurations) {
      if (!run.timing) continue;
      section.rows.push_back(
          {{title_of(run)}, {run.device}, {run.verdict.empty() ? kNotAvailable : run.verdict, run.evidence}});
    }
    table.sections.push_back(std::move(section));
  }
  return without_empty_sections(std::move(table));
}

}  // namespace engine::report
