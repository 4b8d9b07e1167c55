// The report as one HTML page.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/report/charts.hpp"
#include "tools/report/markup.hpp"
#include "tools/report/tables.hpp"

namespace engine::report {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #1c1c1c; max-width: 64em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.7em; margin-bottom: .2em; }
h2 { font-size: 1.2em; margin: 1.8em 0 .5em; break-after: avoid; }
h3 { font-size: 1em; margin: 0 0 .3em; }
h2, p, li, dd, tbody th { overflow-wrap: anywhere; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25em .5em; border-bottom: 1px solid #ddd; }
td:first-child { white-space: nowrap; }
thead th { border-bottom: 2px solid #444; vertical-align: bottom; }
tbody th { background: #eef2f5; }
tr, figure, dl { break-inside: avoid; }
tbody tr:first-child { break-after: avoid; }
small { display: block; }
small, .missing, .note, figcaption { font-size: .82em; color: #555; }
.note { margin: .3em 0; }
.warning { border-left: 4px solid #d55e00; padding-left: .6em; }
dl { display: grid; grid-template-columns: 7em 1fr; gap: .1em 1em; }
dt { color: #555; }
dd { margin: 0; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22em, 100%), 1fr)); gap: 1.4em 2em; }
figure { margin: 0; }
figure ul { list-style: none; margin: .2em 0; padding: 0; font-size: .82em; }
li svg { width: 26px; margin-right: .5em; }
.empty { border: 1px dashed #aaa; color: #555; padding: 2em 1em; text-align: center; }
svg text { font-size: 13px; fill: #333; text-anchor: middle; }
svg .y { text-anchor: end; dominant-baseline: middle; }
.grid { stroke: #ddd; }
.line { fill: none; stroke-width: 1.7; stroke-linejoin: round; }
.dashed { stroke-dasharray: 5 3; }
@page { margin: 15mm; }
@media print {
  body { font-size: 9pt; max-width: none; margin: 0; padding: 0; print-color-adjust: exact; }
  .scroll { overflow: visible; }
  table { font-size: 8pt; }
  th, td { padding: .25em .35em; }
}
</style>
)";

constexpr std::string_view kMethod = R"(<h2>Method</h2>
<p>An epoch's time covers training alone, after a warm-up. <i>Measured</i> times are the mean of whole epochs.
<i>Extrapolated</i> times come from some steps, scaled to an epoch. The figure after ± is the standard deviation among the
epochs, or among up to five parts of those steps. <i>Emulated</i> times say nothing about a GPU. Speedup is the CPU's time
over the GPU's.</p>
<p>The five measures are medians over the training. Host CPU counts 100% for each busy core, as <code>top</code> does. GPU use
and GPU bandwidth are the shares of the time in which a kernel ran, and in which memory was read or written. They and GPU memory
are of the whole card. A <i>predicted</i> width comes from the memory plan; a <i>confirmed</i> one was tried on the card.</p>
)";

std::string to_html(const Cell& cell) {
  return fmt::format("<td{}>{}{}</td>", cell.text == kNotAvailable ? " class=\"missing\"" : "", escape(cell.text),
                     cell.remark.empty() ? "" : fmt::format("<small>{}</small>", escape(cell.remark)));
}

std::string to_html(const Table& table) {
  std::string html = fmt::format("<h2>{}</h2>\n<div class=\"scroll\"><table><thead><tr>", escape(table.title));
  for (const std::string& column : table.columns) html += fmt::format("<th>{}</th>", escape(column));
  html += "</tr></thead>\n";
  for (const Section& section : table.sections) {
    html += fmt::format("<tbody><tr><th colspan=\"{}\">{}</th></tr>\n", table.columns.size(), escape(section.machine));
    for (const Row& row : section.rows) {
      html += "<tr>";
      for (const Cell& cell : row) html += to_html(cell);
      html += "</tr>\n";
    }
    html += "</tbody>";
  }
  html += "</table></div>\n";
  for (const std::string& note : table.notes) html += fmt::format("<p class=\"note\">{}</p>\n", escape(note));
  return html;
}

std::string to_html(const std::vector<Chart>& charts) {
  std::string html = "<div class=\"charts\">\n";
  for (const Chart& chart : charts) html += report::to_html(chart);
  return html + "</div>\n";
}

std::string describe(const results::Results& sweep) {
  const results::Machine& machine = sweep.machine;
  const results::Settings& settings = sweep.settings;
  std::string html;
  const auto add = [&](std::string_view label, std::vector<std::string> parts) {
    std::erase(parts, "");
    html += fmt::format("<dt>{}</dt><dd>{}</dd>\n", label,
                        parts.empty() ? kNotAvailable : escape(fmt::to_string(fmt::join(parts, "; "))));
  };
  const auto size = [](std::optional<Index> bytes) { return bytes ? format_bytes(*bytes) : ""; };
  add("Host", {machine.host_name, machine.product, machine.operating_system, machine.architecture});
  add("CPU",
      {machine.cpu, machine.cores ? fmt::format("usable cores: {}", *machine.cores) : "", machine.instruction_set});
  add("Memory", {size(machine.memory_bytes)});
  for (const results::Gpu& gpu : machine.gpus) {
    add("GPU", {gpu.name, gpu.compute_capability ? fmt::format("sm_{}", *gpu.compute_capability) : "",
                size(gpu.memory_bytes), gpu.driver});
  }
  if (machine.gpus.empty()) add("GPU", {"none found"});
  add("Data", {settings.dataset_description,
               fmt::format("{} images an epoch, in batches of {}", settings.train_images, settings.batch_size),
               settings.dataset == "builtin" ? "its accuracies are not CIFAR-10's" : ""});
  std::vector<std::string> run{sweep.started, "engine " + machine.engine_version};
  if (settings.steps) run.push_back(fmt::format("--steps {}", *settings.steps));
  for (const auto& [flag, value] : settings.flags)
    run.push_back(value.empty() ? flag : fmt::format("{} {}", flag, value));
  add("Sweep", run);
  return fmt::format("<h2>Machine: {}</h2>\n<dl>\n{}</dl>\n", escape(machine.name), html);
}

}  // namespace

std::string open_page(std::string_view title) {
  return fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n", kHead, escape(title));
}

std::string to_html(const Machines& machines) {
  std::string html = open_page("Training on the CPU and the GPU");
  for (const results::Results& sweep : machines) {
    if (sweep.finished) continue;
    html +=
        fmt::format("<p class=\"warning\">The sweep on {} has not finished. Run its command again to continue.</p>\n",
                    escape(sweep.machine.name));
  }
  for (const Table& table : make_tables(machines)) html += to_html(table);
  html += "<h2>Against width</h2>\n" + to_html(charts_by_width(machines));
  for (const results::Results& sweep : machines) html += describe(sweep) + to_html(charts_over_time(sweep));
  return html + to_html(make_verdict_table(machines)) + std::string(kMethod) + "</html>\n";
}

}  // namespace engine::report
