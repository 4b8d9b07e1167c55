#include "tools/lab/module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "kernels/devices.hpp"
#include "tools/lab/compile.hpp"
#include "tools/lab/finding.hpp"

namespace engine::lab {

Module::Module(const std::filesystem::path& file, DeviceKind kind) : kind_(kind) {
  // Never closed: a GPU may still be running its code when this object goes.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw CompileError(fmt::format("the compiled file cannot be loaded: {}", dlerror()));
  void* entry = dlsym(library, kEntrySymbol);
  Dl_info place{};
  if (dladdr(entry, &place) == 0) throw CompileError("the file ends within a comment or an #if.");
  entry_ = reinterpret_cast<Entry*>(entry);
  base_ = reinterpret_cast<std::uintptr_t>(place.dli_fbase);
}

void Module::start(void* stream, const Arguments& arguments) const {
  const bool emulates = kind_ == DeviceKind::kEmulator;
  const char* name = entry_(arguments, emulates ? nullptr : stream);
  if (emulates) {
    // It is there even if the student's code has cleared the error.
    if (const std::optional<KernelFault> fault = emulator_controls().take_fault()) throw KernelFault(*fault);
  }
  if (name == nullptr) return;
  const std::string_view error = name;
  if (error == "cudaErrorInvalidConfiguration" || error == "cudaErrorLaunchOutOfResources" ||
      error == "cudaErrorInvalidValue") {
    throw KernelFault(fmt::format("{}. ", error),
                      {FaultKind::kLaunchRefused,
                       "A launch asks for more blocks, threads, registers or shared memory than the card has, or a "
                       "call has a bad argument"});
  }
  throw std::runtime_error(fmt::format("CUDA reports {}", error));
}

int line_in_submission(const CallStack& stack) {
  for (const SourceLine& frame : stack) {
    if (frame.file.ends_with(kSourceName)) return frame.line;
  }
  return 0;
}

}  // namespace engine::lab
