// How much of this machine the process may really use. A container shows all the host's cores and memory,
// and then throttles or kills a program that believes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/tensor_type.hpp"

namespace engine {

// `root` holds proc/ and sys/. Tests pass a folder of their own.

// The cores in the affinity mask, capped by the cgroup's CPU quota.
int usable_cores(const std::filesystem::path& root = "/");

// The memory that can be had without swapping, capped by the cgroup's limit.
Index usable_host_bytes(const std::filesystem::path& root = "/");

// A shell's limit on the memory that a process may map, whether or not it touches it.
struct AddressLimit {
  std::string_view command;  // "ulimit -v" or "ulimit -d"
  Index bytes = 0;
};

// The lower one, if either is set.
std::optional<AddressLimit> address_limit();

// Such a limit shows as a failure of whatever asks next: a thread, a library, a compiler or a buffer. Those reach us
// in the words of others.
bool tells_of_want_of_memory(std::string_view message);

}  // namespace engine
