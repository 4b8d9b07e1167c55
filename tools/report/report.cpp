#include "tools/report/report.hpp"

#include <fmt/format.h>

#include <set>

#include "core/error.hpp"
#include "core/io/output_file.hpp"
#include "tools/support/file_kind.hpp"

namespace engine::report {

void number_namesakes(Machines& machines) {
  std::set<std::string> taken;
  for (results::Results& each : machines) {
    const std::string name = each.machine.name;
    for (int count = 2; !taken.insert(each.machine.name).second; ++count) {
      each.machine.name = fmt::format("{} ({})", name, count);
    }
  }
}

void write_report(const std::filesystem::path& folder, const Machines& machines) {
  write_atomically(folder / "results.csv", {to_csv(machines)});
  write_atomically(folder / "report.html", {to_html(machines)});
}

void prepare_folder(const std::filesystem::path& folder, const std::optional<std::string>& json) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw BadInput(fmt::format("--out {}: it cannot be made a folder: {}.", folder.string(), error.message()));
  if (json) require_writable(*json, "--json");
  for (const auto& [name, kind] :
       {std::pair("results.csv", FileKind::kSweepTable), std::pair("report.html", FileKind::kPage)}) {
    require_writable(folder / name, "--out");
    require_replaceable(folder / name, "--out", kind);
    if (json) require_distinct(*json, "--json", folder / name, "a file of --out");
  }
}

}  // namespace engine::report
