#include "tools/lab/module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <sstream>

#include "core/error.hpp"
#include "tools/lab/compile.hpp"
#include "tools/lab/finding.hpp"

namespace engine::lab {
namespace {

struct ThreadLocal {
  std::string name;
  Index offset = 0;
  Index bytes = 0;
};

// nm writes NAME|VALUE|CLASS|TYPE|SIZE|LINE|SECTION, where NAME is such as kernel(float*)::tile.
std::vector<ThreadLocal> list_thread_locals(const std::filesystem::path& file) {
  const ProcessResult listing = run_process({"nm", "--format=sysv", "--demangle", "--defined-only", file});
  if (!listing.succeeded()) throw Unavailable(fmt::format("nm could not read {}: {}", file.string(), listing.output));
  std::vector<ThreadLocal> found;
  std::istringstream lines(listing.output);
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> fields;
    std::istringstream cells(line);
    for (std::string cell; std::getline(cells, cell, '|');) fields.push_back(cell);
    if (fields.size() != 7 || !fields[3].ends_with("TLS")) continue;
    std::string name = fields[0].substr(fields[0].rfind(':') + 1);
    std::erase(name, ' ');
    found.push_back({name, std::strtol(fields[1].c_str(), nullptr, 16), std::strtol(fields[4].c_str(), nullptr, 16)});
  }
  std::erase_if(found, [](const ThreadLocal& each) { return each.bytes == 0 || each.name.starts_with("engine_lab_"); });
  return found;
}

}  // namespace

Module::Module(const std::filesystem::path& file, DeviceKind kind, bool is_checked) : kind_(kind) {
  // Never closed: a GPU may still be running its code when this object goes.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string reason = dlerror();
    const std::size_t symbol = reason.find("undefined symbol: ");
    if (symbol == std::string::npos) throw CompileError("the compiled file cannot be loaded: " + reason);
    throw CompileError(fmt::format("something is declared and used, but never defined ({}).", reason.substr(symbol)));
  }
  void* entry = dlsym(library, kEntrySymbol);
  Dl_info place{};
  if (dladdr(entry, &place) == 0) throw CompileError("the file ends within a comment or an #if.");
  base_ = reinterpret_cast<std::uintptr_t>(place.dli_fbase);
  loaded_.entry = reinterpret_cast<Entry*>(entry);
  loaded_.is_checked = is_checked;
  if (kind != DeviceKind::kEmulator) return;

  loaded_.find_shared_variables = [library, symbols = list_thread_locals(file)] {
    auto* start = static_cast<std::byte*>(dlsym(library, kAnchorSymbol));
    std::vector<emulator::SharedVariable> variables;
    variables.reserve(symbols.size());
    for (const ThreadLocal& each : symbols)
      variables.push_back({each.name, std::span(start + each.offset, each.bytes)});
    return variables;
  };
}

void Module::start(void* stream, const Arguments& arguments) {
  if (kind_ == DeviceKind::kEmulator) {
    loaded_.enqueue(stream, arguments);
    return;
  }
  const char* name = loaded_.entry(arguments, stream);
  if (name == nullptr) return;
  const std::string_view error = name;
  if (error == "cudaErrorInvalidConfiguration" || error == "cudaErrorLaunchOutOfResources" ||
      error == "cudaErrorInvalidValue") {
    throw LaunchRefused(fmt::format("{}. A launch asks for more blocks, threads, registers or shared memory than the "
                                    "card has, or a call has a bad argument",
                                    error),
                        nullptr);
  }
  throw std::runtime_error(fmt::format("CUDA reports {}", error));
}

}  // namespace engine::lab
