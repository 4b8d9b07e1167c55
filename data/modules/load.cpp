#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "core/error.hpp"
#include "data/modules/modules.hpp"

namespace engine {
namespace {

// It lies beside the program, and is never closed.
template <class Module>
const Module& load(const char* file, std::string_view library, std::string_view advice) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(file);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "engine_module") : nullptr;
  if (entry == nullptr) throw Unavailable(fmt::format("{} could not be loaded: {}. {}", library, dlerror(), advice));
  return *static_cast<const Module*>(entry);
}

}  // namespace

const ArchiveModule& archive_module() {
  return load<ArchiveModule>("libengine_archive.so", "libarchive", "Unpack the archive, and give --data its folder.");
}

const NetworkModule& network_module() {
  return load<NetworkModule>("libengine_network.so", "libcurl",
                             "Fetch the archive another way, and give it to --data.");
}

}  // namespace engine
