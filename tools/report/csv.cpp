#include "tools/support/csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/report/figures.hpp"
#include "tools/report/report.hpp"
#include "tools/results/fields.hpp"

namespace engine::report {
namespace {

// Column names and their cells. What is not available is an empty cell.
using Record = std::vector<std::pair<std::string, std::string>>;

template <class T>
std::string number(const std::optional<T>& value) {
  return value ? fmt::to_string(*value) : "";
}

Record record_of(const Results& machine, const Configuration& run) {
  const std::optional<results::Timing>& timing = run.timing;
  Record record{{"machine", csv_text(machine.machine.name)},
                {"net", csv_text(run.net)},
                {"width", number(run.width)},
                {"device", csv_text(run.device)},
                {"device_description", csv_text(run.device_description)},
                {"precision", csv_text(run.precision)},
                {"outcome", csv_text(name_of(run.outcome))},
                {"seconds_per_epoch", timing ? fmt::to_string(timing->seconds) : ""},
                {"spread_seconds", timing ? number(timing->spread_seconds) : ""},
                {"method", timing ? csv_text(name_of(timing->method)) : ""},
                {"speedup", number(speedup(machine, run))}};
  for_each_field(run.medians, [&](const char* key, Reading value) { record.emplace_back(key, number(value)); });
  record.insert(record.end(), {{"planned_bytes", number(run.planned_bytes)},
                               {"dollars_per_epoch", number(epoch_dollars(machine, run))},
                               {"gpu_joules_per_epoch", number(epoch_joules(run))},
                               {"limit", csv_text(run.verdict)},
                               {"message", csv_text(run.message)}});
  return record;
}

// A row of Table 3 is a width that does not fit.
Configuration as_configuration(const results::WidthLimit& limit) {
  return {.net = limit.net,
          .width = too_large_width(limit),
          .device = limit.device,
          .device_description = limit.card,
          .outcome = results::Outcome::kOutOfMemory,
          .message = limit.too_large_width ? "width limit, confirmed" : "width limit, predicted"};
}

std::string line_of(const Record& record, std::string Record::value_type::* part) {
  std::vector<std::string> cells;
  for (const auto& entry : record) cells.push_back(entry.*part);
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

}  // namespace

std::string to_csv(const Machines& machines) {
  using Entry = Record::value_type;
  std::string text = std::string(kCsvStart) + line_of(record_of({}, {}), &Entry::first);
  for (const Results& machine : machines) {
    for (const Configuration& run : machine.configurations) text += line_of(record_of(machine, run), &Entry::second);
    for (const results::WidthLimit& limit : machine.limits) {
      text += line_of(record_of(machine, as_configuration(limit)), &Entry::second);
    }
  }
  return text;
}

}  // namespace engine::report
