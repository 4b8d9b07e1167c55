#include "tools/monitor/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.hpp"
#include "tools/support/json_file.hpp"

namespace engine::monitor {
namespace {

constexpr const char* kMissing = "not available";

std::string whole(Reading reading, std::string_view unit) {
  return reading ? fmt::format("{:.0f}{}", *reading, unit) : kMissing;
}

std::string size(Reading bytes, Reading percent) {
  return bytes && percent ? fmt::format("{} ({:.1f}%)", format_bytes(static_cast<Index>(*bytes)), *percent) : kMissing;
}

std::string describe_throttling(const Summary& summary) {
  if (!summary.throttling) return kMissing;
  std::vector<std::string> reasons;
  for (const auto& [reason, percent] : *summary.throttling) {
    reasons.push_back(fmt::format("{} in {:.0f}% of samples", reason, percent));
  }
  return reasons.empty() ? "none" : fmt::to_string(fmt::join(reasons, ", "));
}

Json to_json(const Measures& measures) {
  Json json;
  for (const MeasureField& field : kMeasureFields) json[std::string(field.key)] = or_null(measures.*field.member);
  return json;
}

}  // namespace

std::vector<std::string> live_figures(const Sample& sample) {
  const Measures& now = sample.measures;
  std::vector<std::string> figures;
  const auto add = [&](std::string_view name, Reading reading, std::string_view unit) {
    if (!reading) return;
    const std::string text = unit.empty() ? format_bytes(static_cast<Index>(*reading)) : whole(reading, unit);
    figures.push_back(fmt::format("{}{}", name, text));
  };
  add("cpu ", now.cpu_percent, "%");
  add("mem ", now.host_memory_bytes, "");
  add("gpu ", now.gpu_percent, "%");
  add("bandwidth ", now.gpu_bandwidth_percent, "%");
  add("gpu mem ", now.gpu_memory_bytes, "");
  add("", now.gpu_watts, " W");
  add("", now.gpu_celsius, " C");
  add("", now.gpu_clock_mhz, " MHz");
  if (sample.throttling) figures.insert(figures.end(), sample.throttling->begin(), sample.throttling->end());
  return figures;
}

std::string to_string(const Summary& summary, const Verdict& verdict, bool on_gpu) {
  const Measures& median = summary.medians;
  std::string text =
      fmt::format("Host    CPU {}; memory {}; medians of {} sample{} in training\n", whole(median.cpu_percent, "%"),
                  size(median.host_memory_bytes, median.host_memory_percent), summary.sample_count,
                  summary.sample_count == 1 ? "" : "s");
  if (on_gpu) {
    text += fmt::format(
        "GPU     utilisation {}; memory bandwidth {}; memory {}\n"
        "        power {}; temperature {}; clock {}; memory clock {}; throttling: {}\n",
        whole(median.gpu_percent, "%"), whole(median.gpu_bandwidth_percent, "%"),
        size(median.gpu_memory_bytes, median.gpu_memory_percent), whole(median.gpu_watts, " W"),
        whole(median.gpu_celsius, " C"), whole(median.gpu_clock_mhz, " MHz"),
        whole(median.gpu_memory_clock_mhz, " MHz"), describe_throttling(summary));
  } else {
    text += "GPU     not available: this run used none\n";
  }
  for (const std::string& note : summary.notes) text += fmt::format("        {}\n", note);
  for (const std::string& warning : summary.warnings) text += fmt::format("Warning {}\n", warning);
  text += fmt::format("Limit   {}\n", verdict.limit ? to_string(*verdict.limit) : kMissing);
  for (const std::string& sentence : verdict.evidence) text += fmt::format("        {}\n", sentence);
  return text;
}

Json to_json(const Summary& summary, const Verdict& verdict) {
  Json json{{"medians", to_json(summary.medians)},
            {"limit", verdict.limit ? Json(to_string(*verdict.limit)) : Json()},
            {"evidence", verdict.evidence},
            {"throttling", or_null(summary.throttling)},
            {"other_gpu_processes", or_null(summary.other_gpu_processes)},
            {"notes", summary.notes},
            {"warnings", summary.warnings},
            {"sample_count", summary.sample_count},
            {"samples", Json::array()}};
  for (const Sample& sample : summary.series) {
    Json entry{{"seconds", sample.seconds}, {"throttling", or_null(sample.throttling)}};
    entry.update(to_json(sample.measures));
    json["samples"].push_back(std::move(entry));
  }
  return json;
}

}  // namespace engine::monitor
