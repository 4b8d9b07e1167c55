// A compiled submission, loaded into this process.
#pragma once

#include <filesystem>

#include "core/device/target.hpp"
#include "kernels/emulator/report.hpp"
#include "tools/lab/entry.hpp"

namespace engine::lab {

class Module {
 public:
  // The device must be open. Throws CompileError if the file lacks its entry.
  Module(const std::filesystem::path& file, DeviceKind kind);

  // Calls the student's function. On a GPU its kernels are then queued; on the emulator they have run.
  // Throws KernelFault, or std::runtime_error for an error that CUDA gives no reason for.
  void start(void* stream, const Arguments& arguments) const;

  // Of an address of host code within the module's file. It is safe in a signal handler.
  std::uintptr_t offset_of(const void* code) const { return reinterpret_cast<std::uintptr_t>(code) - base_; }

 private:
  DeviceKind kind_;
  Entry* entry_ = nullptr;
  std::uintptr_t base_ = 0;
};

// The innermost of a kernel's calls that is in the student's file, or 0.
int line_in_submission(const CallStack& stack);

}  // namespace engine::lab
