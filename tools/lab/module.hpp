// A compiled submission, loaded into this process.
#pragma once

#include <filesystem>

#include "kernels/lab/emulated_module.hpp"

namespace engine::lab {

// It must not outlive the device that it has run on.
class Module {
 public:
  // Throws CompileError if the file uses something that it never defines.
  Module(const std::filesystem::path& file, DeviceKind kind, bool is_checked);

  // Queues the student's function on the device's stream. On a GPU, throws LaunchRefused or std::runtime_error.
  void start(void* stream, const Arguments& arguments);

  // Of an address within the module's file. It is safe in a signal handler.
  std::uintptr_t offset_of(CodeAddress code) const { return reinterpret_cast<std::uintptr_t>(code) - base_; }

 private:
  DeviceKind kind_;
  EmulatedModule loaded_;
  std::uintptr_t base_ = 0;
};

}  // namespace engine::lab
