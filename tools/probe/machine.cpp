#include "tools/probe/machine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <limits>
#include <map>
#include <set>

#include "core/device/host.hpp"
#include "core/io/number.hpp"
#include "core/text.hpp"
#include "cpu/device.hpp"
#include "tools/probe/cpu_model.hpp"
#include "tools/probe/system_file.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;
using system_file::first_line;
using system_file::first_value_of;

// Leaves out the parts that are empty.
std::string join_known(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, separator));
}

// "36608K" or "16318412 kB", in bytes.
std::optional<Index> parse_kibibytes(std::string_view text) {
  const std::optional<Index> count = parse_number<Index>(text.substr(0, text.find_first_of(" K")));
  return count ? std::optional(*count * 1024) : std::nullopt;
}

fs::directory_iterator entries_of(const fs::path& folder) {
  std::error_code counts_as_empty;
  return {folder, counts_as_empty};
}

// Each hardware thread has a folder, which lists the threads that share its core and each of its caches.
void read_topology(const fs::path& root, Machine& machine) {
  std::set<std::string> cores;
  std::map<std::string, std::map<std::string, Index>> caches;  // by level, then by the threads that share one
  for (const fs::path& thread : entries_of(root / "sys/devices/system/cpu")) {
    const std::string core = first_line(thread / "topology/thread_siblings_list");
    if (core.empty()) continue;
    cores.insert(core);
    for (const fs::path& cache : entries_of(thread / "cache")) {
      if (const std::optional<Index> bytes = parse_kibibytes(first_line(cache / "size"))) {
        caches[first_line(cache / "level")][first_line(cache / "shared_cpu_list")] = *bytes;
      }
    }
  }
  if (!cores.empty()) machine.physical_cores = static_cast<int>(cores.size());
  if (caches.empty()) return;
  Index total = 0;
  for (const auto& [sharers, bytes] : caches.rbegin()->second) total += bytes;
  machine.cache_bytes = total;
}

// Servers and PCs name themselves in their firmware's DMI tables, and small ARM boards in a device tree.
std::string read_product(const fs::path& root) {
  const fs::path dmi = root / "sys/class/dmi/id";
  const std::string name = join_known({first_line(dmi / "sys_vendor"), first_line(dmi / "product_name")}, " ");
  return name.empty() ? first_line(root / "sys/firmware/devicetree/base/model") : name;
}

// Each kind of container leaves a mark of its own.
std::string read_container(const fs::path& root) {
  std::error_code counts_as_missing;
  if (fs::exists(root / ".dockerenv", counts_as_missing)) return "docker";
  if (fs::exists(root / "run/.containerenv", counts_as_missing)) return "podman";
  if (fs::exists(root / ".singularity.d", counts_as_missing)) return "apptainer";
  return first_line(root / "run/systemd/container");
}

std::string count_of(std::optional<int> count, std::string_view thing) {
  return count ? fmt::format("{} {}{}", *count, thing, *count == 1 ? "" : "s") : "";
}

std::string size_of(std::optional<Index> bytes, std::string_view what) {
  return bytes ? fmt::format("{} {}", format_bytes(*bytes), what) : "";
}

std::string unless_empty(std::string_view before, const std::string& text) {
  return text.empty() ? "" : fmt::format("{} {}", before, text);
}

}  // namespace

Machine describe_machine(const fs::path& root) {
  utsname system{};
  uname(&system);
  Machine machine{.host_name = system.nodename,
                  .architecture = system.machine,
                  .cpu_model = read_cpu_model(root / "proc/cpuinfo"),
                  .instruction_set = std::string(cpu_instruction_sets().front()),
                  .usable_cores = usable_cores(root),
                  .memory_bytes = parse_kibibytes(first_value_of("MemTotal", root / "proc/meminfo")),
                  .os = first_value_of("PRETTY_NAME", root / "etc/os-release"),
                  .kernel = fmt::format("{} {}", system.sysname, system.release),
                  .product = read_product(root),
                  .container = read_container(root),
                  .cuda = list_gpus(),
                  .engine_version = ENGINE_VERSION};
  read_topology(root, machine);
  const std::size_t threads = system_file::values_of("processor", root / "proc/cpuinfo").size();
  if (threads > 0) machine.hardware_threads = static_cast<int>(threads);
  const Index usable = usable_host_bytes(root);
  if (usable < std::numeric_limits<Index>::max()) machine.usable_bytes = usable;
  return machine;
}

std::vector<MachineFact> list_facts(const Machine& machine) {
  std::vector<MachineFact> facts;
  const auto add = [&](std::string label, std::vector<std::string> parts) {
    const std::string text = join_known(std::move(parts), "; ");
    facts.push_back({std::move(label), text.empty() ? "not available" : text});
  };
  add("Host", {machine.host_name, machine.product, unless_empty("inside", machine.container)});
  add("System", {machine.os, machine.kernel, machine.architecture});
  add("CPU", {machine.cpu_model, machine.instruction_set, size_of(machine.cache_bytes, "of last-level cache")});
  add("Cores", {count_of(machine.physical_cores, "core"), count_of(machine.hardware_threads, "hardware thread"),
                fmt::format("this process may use {}", machine.usable_cores)});
  add("Memory", {size_of(machine.memory_bytes, "installed"), size_of(machine.usable_bytes, "free for this process")});
  for (const GpuInfo& gpu : machine.cuda.gpus) {
    add(fmt::format("GPU {}", gpu.index),
        {gpu.name, fmt::format("sm_{}", gpu.compute_capability), count_of(gpu.multiprocessors, "multiprocessor"),
         size_of(gpu.memory_bytes, "of memory"), size_of(gpu.cache_bytes, "of L2 cache")});
  }
  if (machine.cuda.gpus.empty()) add("GPU", {"none found", machine.cuda.why_none});
  add("Engine", {machine.engine_version, unless_empty("built with CUDA", machine.cuda.runtime_cuda),
                 unless_empty("the driver supports CUDA", machine.cuda.driver_cuda)});
  return facts;
}

}  // namespace engine
