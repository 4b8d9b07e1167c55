// Turns a kernel's bad access into a failure of its block, where it would otherwise kill the program.
#pragma once

namespace engine::emulator {

// While this lives, SIGSEGV, SIGBUS and SIGFPE in a kernel fail its block. Elsewhere they act as they did before.
class FaultTrap {
 public:
  FaultTrap();
  FaultTrap(const FaultTrap&) = delete;
  FaultTrap& operator=(const FaultTrap&) = delete;
  ~FaultTrap();

  // Each host thread calls this before it runs kernels, so that the handler has a stack when a fiber's has overflowed.
  static void prepare_this_thread();
};

}  // namespace engine::emulator
