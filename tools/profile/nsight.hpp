// NVIDIA's profilers, run over one warm step.
#pragma once

#include <filesystem>
#include <set>

#include "tools/profile/profile.hpp"
#include "tools/support/process.hpp"

namespace engine::profile {

enum class NsightTool : std::uint8_t { kSystems, kCompute };

struct NsightRun {
  NsightTool tool = NsightTool::kSystems;
  std::filesystem::path stem;  // of the reports, to which the tool adds its own ending
  bool picks_layer = false;    // so the program marks several stretches of its step

  // ".nsys-rep" or ".ncu-rep".
  std::string ending() const;
  // By its ending, to which recent versions add a z when they compress it.
  bool is_report(const std::filesystem::path& name) const;

  // For the tool to run `program`, which must call show_step().
  std::vector<std::string> command(const std::vector<std::string>& program) const;

  // Throws Unavailable, with advice, if the tool is not on the PATH.
  ProcessResult start(const std::vector<std::string>& program, const ShouldStop& should_stop) const;

  // Those that lie under this name, with the times at which they were written. The tool may number several.
  using Reports = std::set<std::pair<std::filesystem::path, std::filesystem::file_time_type>>;
  Reports list_reports() const;

  // Those that the run wrote. If it failed, throws the error that suits its cause, with advice.
  std::vector<std::filesystem::path> new_reports(const ProcessResult& result, const Reports& earlier) const;

  // What to type to read one of them, in the terminal and in a window.
  std::vector<std::string> ways_to_read(const std::filesystem::path& report) const;
};

// On a GPU: warms up, then takes a step launch by launch, each in its NVTX range. The profiler is on for the whole of
// that step or, unless `layer` is empty, for each stretch that lies under it.
void show_step(Device& device, Stepper& stepper, const std::string& layer);

}  // namespace engine::profile
