#include "tools/probe/cpu_model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "tools/probe/system_file.hpp"

namespace engine {
namespace {

struct ArmCore {
  std::string_view part;
  std::string_view name;
};

// Arm's own designs: those in cloud machines, Jetsons and Raspberry Pis.
constexpr std::string_view kArmItself = "0x41";
constexpr auto kArmCores = std::to_array<ArmCore>({
    {"0xd03", "Cortex-A53"},
    {"0xd05", "Cortex-A55"},
    {"0xd07", "Cortex-A57"},
    {"0xd08", "Cortex-A72"},
    {"0xd0b", "Cortex-A76"},
    {"0xd0c", "Neoverse N1"},
    {"0xd40", "Neoverse V1"},
    {"0xd41", "Cortex-A78"},
    {"0xd42", "Cortex-A78AE"},
    {"0xd49", "Neoverse N2"},
    {"0xd4f", "Neoverse V2"},
    {"0xd83", "Neoverse V3AE"},
    {"0xd84", "Neoverse V3"},
    {"0xd85", "Cortex-X925"},
    {"0xd87", "Cortex-A725"},
    {"0xd8e", "Neoverse N3"},
});

std::string name_arm_core(std::string_view implementer, std::string_view part) {
  const auto* core = std::ranges::find(kArmCores, part, &ArmCore::part);
  if (implementer == kArmItself && core != kArmCores.end()) return fmt::format("Arm {}", core->name);
  return fmt::format("Arm core (implementer {}, part {})", implementer, part);
}

}  // namespace

// On ARM each core has two code numbers. If there is a model name at all, it says no more than "ARMv8 Processor".
std::string read_cpu_model(const std::filesystem::path& cpuinfo) {
  const std::vector<std::string> implementers = system_file::values_of("CPU implementer", cpuinfo);
  const std::vector<std::string> parts = system_file::values_of("CPU part", cpuinfo);

  std::vector<std::string> names;  // one chip may mix large and small cores
  for (std::size_t core = 0; core < std::min(implementers.size(), parts.size()); ++core) {
    const std::string name = name_arm_core(implementers[core], parts[core]);
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  if (names.empty()) return system_file::first_value_of("model name", cpuinfo);
  return fmt::format("{}", fmt::join(names, " and "));
}

}  // namespace engine
