#include "kernels/emulator/block_runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <utility>

namespace engine::emulator {
namespace {

std::string to_string(const std::source_location& where) {
  return fmt::format("{}:{}", std::filesystem::path(where.file_name()).filename().string(), where.line());
}

cuda::dim3 make_dim3(Index x, Index y, Index z) {
  return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

}  // namespace

BlockRunner::BlockRunner(const Target& target, const EmulatorOptions& options, const GlobalMemory& global)
    : target_(target),
      order_(options.order),
      global_(global),
      shared_("shared memory", target.shared_bytes_per_block),
      monitor_(options, global, shared_) {}

void BlockRunner::run(const Kernel& kernel, Index block) {
  start_block(kernel, block);
  const Index warps = ceil_div(kernel.grid.threads, kWarpLanes);
  do {
    for (Index turn = 0; turn < warps; ++turn) {
      const Index first = in_order(turn, warps) * kWarpLanes;
      run_warp(std::span(threads_).subspan(first, std::min<Index>(kWarpLanes, kernel.grid.threads - first)));
      if (AccessCounter* counter = monitor_.counter()) counter->finish_warp();
    }
  } while (release_barrier());
  if (const auto damage = shared_.find_damage())
    report(nullptr, {FaultKind::kOutOfBounds, "out-of-bounds write " + *damage});
}

void BlockRunner::start_block(const Kernel& kernel, Index block) {
  kernel_ = &kernel;
  const Grid& grid = kernel.grid;
  cuda::gridDim = make_dim3(grid.blocks_x, grid.blocks_y, grid.blocks_z);
  const int threads_x = grid.threads / kernel.threads_y / kernel.threads_z;
  cuda::blockDim = make_dim3(threads_x, kernel.threads_y, kernel.threads_z);
  cuda::blockIdx =
      make_dim3(block % grid.blocks_x, block / grid.blocks_x % grid.blocks_y, block / grid.blocks_x / grid.blocks_y);

  shared_.reset(grid.shared_bytes);
  block_shared_memory = shared_.data();
  monitor_.start_block(kernel);

  // A block that failed has left its threads paused.
  for (Thread& thread : threads_) {
    if (thread.fiber != nullptr) idle_fibers_.push_back(std::exchange(thread.fiber, nullptr));
  }
  threads_.resize(grid.threads);
  for (int index = 0; index < grid.threads; ++index) {
    Thread& thread = threads_[index];
    thread.index = index;
    thread.position = threads_x == grid.threads ? make_dim3(index, 0, 0)
                                                : make_dim3(index % threads_x, index / threads_x % kernel.threads_y,
                                                            index / threads_x / kernel.threads_y);
    thread.code = nullptr;
    thread.state = State::kReady;
    thread.copy_queue.copies.clear();
    thread.copy_queue.open_group = 0;
  }
}

// Returns when every lane is at a barrier or has finished.
void BlockRunner::run_warp(std::span<Thread> lanes) {
  while (true) {
    for (Index turn = 0; turn < std::ssize(lanes); ++turn) {
      Thread& lane = lanes[in_order(turn, std::ssize(lanes))];
      if (lane.state == State::kReady) resume(lane);
    }
    const Thread* stuck = nullptr;
    bool progressed = false;
    for (const Thread& lane : lanes) {
      if (lane.state != State::kAtWarpInstruction) continue;
      if (try_warp_instruction(lanes, lane)) {
        progressed = true;
      } else {
        stuck = &lane;
      }
    }
    if (progressed) continue;
    if (stuck == nullptr) return;
    report(stuck, {FaultKind::kDivergence,
                   fmt::format("divergent warp: not all the lanes in mask {:#010x} reach the same shuffle, vote or mma",
                               stuck->mask),
                   stuck->code});
  }
}

void BlockRunner::resume(Thread& thread) {
  if (thread.fiber == nullptr) thread.fiber = take_fiber();
  running_ = &thread;
  cuda::threadIdx = thread.position;
  lane_index = thread.index % kWarpLanes;
  active_runner = this;
  thread.fiber->resume();
  active_runner = nullptr;

  if (thread.state == State::kFinished) idle_fibers_.push_back(std::exchange(thread.fiber, nullptr));
  if (thread.state == State::kFailed) report(&thread, failure_);
  if (thread.state == State::kFaulted) report(&thread, describe_signal(thread));
  if (!kernel_->is_checked) return;
  if (const auto race = monitor_.settle_writes()) report(&thread, *race);
}

// The last fiber to be given back is taken first, so a kernel with no barriers runs on one warm stack.
Fiber* BlockRunner::take_fiber() {
  if (idle_fibers_.empty()) idle_fibers_.push_back(&fibers_.emplace_back(static_cast<int>(fibers_.size())));
  Fiber* fiber = idle_fibers_.back();
  idle_fibers_.pop_back();
  fiber->prepare([] {
    BlockRunner& runner = *active();
    runner.kernel_->body();
    runner.pause(State::kFinished);
  });
  return fiber;
}

// As on a GPU, lanes that have finished are not waited for.
bool BlockRunner::try_warp_instruction(std::span<Thread> lanes, const Thread& leader) {
  std::array<void*, kWarpLanes> operands{};
  for (int lane = 0; lane < std::ssize(lanes); ++lane) {
    const Thread& thread = lanes[lane];
    if (leader.mask == 0 && thread.state == State::kAtWarpInstruction && thread.code == leader.code) {
      operands[lane] = thread.operands;
    }
    if ((leader.mask >> lane & 1U) == 0 || thread.state == State::kFinished) continue;
    const bool arrived = thread.state == State::kAtWarpInstruction && thread.instruction == leader.instruction &&
                         thread.mask == leader.mask;
    if (!arrived) return false;
    operands[lane] = thread.operands;
  }
  try {
    leader.instruction(operands);
  } catch (const std::invalid_argument& error) {
    report(&leader, {FaultKind::kDivergence, error.what(), leader.code});
  }
  for (int lane = 0; lane < std::ssize(lanes); ++lane) {
    if (operands[lane] != nullptr) lanes[lane].state = State::kReady;
  }
  return true;
}

// False when the block has finished.
bool BlockRunner::release_barrier() {
  const auto waiting = std::ranges::find(threads_, State::kAtBarrier, &Thread::state);
  if (waiting == threads_.end()) return false;
  for (Thread& thread : threads_) {
    const bool finished = thread.state == State::kFinished;
    if (finished || thread.barrier.line() != waiting->barrier.line()) {
      report(&*waiting, {FaultKind::kDivergence,
                         fmt::format("divergent barrier: it waits at the __syncthreads() at {}, but thread {} {}",
                                     to_string(waiting->barrier), thread.index,
                                     finished ? "has returned" : "waits at " + to_string(thread.barrier)),
                         waiting->code});
    }
    thread.state = State::kReady;
  }
  monitor_.races().pass_barrier();
  if (AccessCounter* counter = monitor_.counter()) counter->count_barrier(waiting->code);
  return true;
}

void BlockRunner::pause(State state) {
  running_->state = state;
  running_->fiber->pause();
}

void BlockRunner::wait_at_barrier(std::source_location where, CodeAddress code) {
  running_->barrier = where;
  running_->code = code;
  pause(State::kAtBarrier);
}

void BlockRunner::execute_together(WarpInstruction instruction, unsigned mask, void* operands, CodeAddress code) {
  running_->code = code;
  if (mask != 0 && (mask >> running_->index % kWarpLanes & 1U) == 0) {
    fail({FaultKind::kDivergence, fmt::format("its own lane is not in its shuffle's mask, {:#010x}", mask), code});
  }
  running_->instruction = instruction;
  running_->mask = mask;
  running_->operands = operands;
  pause(State::kAtWarpInstruction);
}

void BlockRunner::check(const Access& access) {
  running_->code = access.code;
  if (auto fault = monitor_.note(running_->index, access)) fail(std::move(*fault));
}

void BlockRunner::fail(Fault fault) {
  failure_ = std::move(fault);
  pause(State::kFailed);
  std::abort();  // a failed thread is never resumed
}

void BlockRunner::fail_by_signal(int signal, const void* address) {
  signal_ = signal;
  fault_address_ = address;
  pause(State::kFaulted);
  std::abort();
}

Fault BlockRunner::describe_signal(const Thread& thread) const {
  if (signal_ == SIGFPE) return {FaultKind::kCrash, "it divides an integer by zero", fault_address_};
  const CodeAddress code = kernel_->is_checked ? thread.code : nullptr;
  for (const auto& place : {shared_.locate(fault_address_), global_.locate(fault_address_)}) {
    if (place) return {FaultKind::kOutOfBounds, "out-of-bounds access " + *place, code, nullptr, fault_address_};
  }
  if (thread.fiber->stack().covers_with_guards(static_cast<const std::byte*>(fault_address_))) {
    return {FaultKind::kCrash, "its local variables overflow the stack"};
  }
  // Through a null pointer, or else with an index so wrong that it has left every guard behind.
  const bool is_null = reinterpret_cast<std::uintptr_t>(fault_address_) < GuardedPages::kGuardBytes;
  return {is_null ? FaultKind::kCrash : FaultKind::kOutOfBounds,
          fmt::format("illegal access to address {}, which is near no buffer", fault_address_), code};
}

void BlockRunner::report(const Thread* thread, Fault fault) {
  const auto coordinates = [](const cuda::dim3& at) { return fmt::format("({}, {}, {})", at.x, at.y, at.z); };
  std::string place = "block " + coordinates(cuda::blockIdx);
  if (thread != nullptr) {
    place += fmt::format(", thread {}", thread->index);
    if (cuda::blockDim.y * cuda::blockDim.z > 1) place += " at " + coordinates(thread->position);
  }
  throw KernelFault(place + ": ", std::move(fault));
}

}  // namespace engine::emulator
