#include "core/device/host.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace engine {
namespace {

namespace fs = std::filesystem;

// The number at `position` in a file. Empty if there is none, as for "max" or -1, which mean no limit.
std::optional<Index> read_number(const fs::path& file, int position = 0) {
  std::ifstream stream(file);
  Index number = -1;
  for (int index = 0; index <= position; ++index) stream >> number;
  return stream && number >= 0 ? std::optional(number) : std::nullopt;
}

// The number after the word `key`.
std::optional<Index> read_field(const fs::path& file, const std::string& key) {
  std::ifstream stream(file);
  Index number = 0;
  for (std::string word; stream >> word;) {
    if (word == key && stream >> number) return number;
  }
  return std::nullopt;
}

// The process's cgroup and its ancestors, since a limit on any of them binds. Both versions of cgroups are in use.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       getline(memberships, id, ':') && getline(memberships, controllers, ':') && getline(memberships, group);) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (version2 ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

int usable_cores(const fs::path& root) {
  cpu_set_t mask;
  Index cores = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) cores = CPU_COUNT(&mask);

  const auto cap = [&](std::optional<Index> quota, std::optional<Index> period) {
    // Rounded down: a thread that is throttled holds up all the others at the next barrier.
    if (quota && period) cores = std::min(cores, *quota / *period);
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    cap(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
    cap(read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<Index>(cores, 1));
}

Index usable_host_bytes(const fs::path& root) {
  const std::optional<Index> available_kib = read_field(root / "proc/meminfo", "MemAvailable:");
  Index bytes = available_kib ? *available_kib * 1024 : std::numeric_limits<Index>::max();

  // Only anonymous memory counts as used: the kernel gives up cached files on demand.
  const auto cap = [&](std::optional<Index> limit, std::optional<Index> used) {
    if (limit) bytes = std::min(bytes, *limit - used.value_or(0));
  };
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    cap(read_number(folder / "memory.max"), read_field(folder / "memory.stat", "anon"));
    cap(read_number(folder / "memory.limit_in_bytes"), read_field(folder / "memory.stat", "total_rss"));
  }
  return std::max<Index>(bytes, 0);
}

std::optional<AddressLimit> address_limit() {
  rlimit all{};
  rlimit writable{};
  getrlimit(RLIMIT_AS, &all);
  getrlimit(RLIMIT_DATA, &writable);
  const rlim_t lower = std::min(all.rlim_cur, writable.rlim_cur);
  if (lower == RLIM_INFINITY) return std::nullopt;
  return AddressLimit{lower == all.rlim_cur ? "ulimit -v" : "ulimit -d", static_cast<Index>(lower)};
}

bool tells_of_want_of_memory(std::string_view message) {
  const std::string_view signs[] = {std::strerror(ENOMEM),       std::strerror(EAGAIN), "out of memory",
                                    "memory exhausted",          "bad_alloc",           "Memory allocation failure",
                                    "cudaErrorMemoryAllocation", "refused to allocate", "failed to map segment",
                                    "cannot map zero-fill"};
  return std::ranges::any_of(signs, [&](std::string_view sign) { return message.find(sign) != message.npos; });
}

}  // namespace engine
