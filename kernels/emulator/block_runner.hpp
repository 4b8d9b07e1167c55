// Runs one block at a time on one host thread, with a fiber for each CUDA thread.
//
// A warp runs all the way to its next __syncthreads() before the next warp starts. That is the widest skew
// that a GPU may show, so code that lacks a barrier reads stale data here every time, and not once in a while.
#pragma once

#include <deque>
#include <source_location>
#include <span>

#include "kernels/devices.hpp"
#include "kernels/emulator/access_monitor.hpp"
#include "kernels/emulator/fiber.hpp"
#include "kernels/emulator/language.hpp"

namespace engine::emulator {

// An instruction that lanes execute together, given each lane's operands. They are null for a lane that is left out.
using WarpInstruction = void (*)(std::span<void* const, kWarpLanes> operands);

// The cp.async copies that one thread has started and not waited for, oldest first.
struct CopyQueue {
  struct Copy {
    void* destination;
    int bytes;
    int group;
    std::array<std::byte, 16> data;
  };
  std::vector<Copy> copies;
  int open_group = 0;
};

class BlockRunner {
 public:
  BlockRunner(const Target& target, const EmulatorOptions& options, const GlobalMemory& global);

  // Throws KernelFault, naming the block and the thread, when the kernel does something wrong.
  void run(const Kernel& kernel, Index block);

  AccessMonitor& monitor() { return monitor_; }

  // The rest is for the running CUDA thread to call. Outside a kernel, active() is null.
  static BlockRunner* active() { return active_runner; }
  const Target& target() const { return target_; }
  const Region& shared() const { return shared_; }
  CopyQueue& copy_queue() { return running_->copy_queue; }

  void wait_at_barrier(std::source_location where, CodeAddress code);
  void pass_warp_barrier() { monitor_.races().pass_warp_barrier(running_->index / kWarpLanes); }

  // Returns once all the lanes in `mask` have arrived, and the instruction has run.
  // A mask of 0 stands for the lanes that have come to the same code, whichever they are.
  void execute_together(WarpInstruction instruction, unsigned mask, void* operands, CodeAddress code);

  // Tells the monitor, if the kernel is a checked one.
  void note_access(const Access& access) {
    if (kernel_->is_checked && !running_->fiber->stack().covers_with_guards(access.first())) check(access);
  }

  // These abandon the block, and run() throws. The second allocates nothing, so a signal handler may call it.
  [[noreturn]] void fail(Fault fault);
  [[noreturn]] void fail_by_signal(int signal, const void* address);

 private:
  enum class State : std::uint8_t { kReady, kAtWarpInstruction, kAtBarrier, kFinished, kFailed, kFaulted };

  struct Thread {
    int index = 0;
    cuda::dim3 position;
    CodeAddress code = nullptr;  // of its latest access, barrier or warp instruction
    State state = State::kReady;
    Fiber* fiber = nullptr;
    std::source_location barrier;
    WarpInstruction instruction = nullptr;
    unsigned mask = 0;
    void* operands = nullptr;
    CopyQueue copy_queue;
  };

  void start_block(const Kernel& kernel, Index block);
  void run_warp(std::span<Thread> lanes);
  void resume(Thread& thread);
  bool try_warp_instruction(std::span<Thread> lanes, const Thread& leader);
  bool release_barrier();
  void pause(State state);
  void check(const Access& access);
  Fiber* take_fiber();
  Fault describe_signal(const Thread& thread) const;
  [[noreturn]] static void report(const Thread* thread, Fault fault);

  // Which of `count` takes turn number `turn`.
  Index in_order(Index turn, Index count) const { return order_ == ThreadOrder::kForward ? turn : count - 1 - turn; }

  static inline constinit thread_local BlockRunner* active_runner = nullptr;

  const Target& target_;
  ThreadOrder order_;
  const GlobalMemory& global_;
  Region shared_;
  AccessMonitor monitor_;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_fibers_;

  const Kernel* kernel_ = nullptr;
  std::vector<Thread> threads_;
  Thread* running_ = nullptr;
  Fault failure_;
  int signal_ = 0;
  const void* fault_address_ = nullptr;
};

}  // namespace engine::emulator
