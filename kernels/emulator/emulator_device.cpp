// The `emu` device. As on a GPU, a launcher only queues its kernels, with copies of their arguments.
// So launchers never see device memory, and a recorded list is simply a queue that is kept.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>

#include "core/device/host.hpp"
#include "kernels/describe.hpp"
#include "kernels/devices.hpp"
#include "kernels/emulator/block_runner.hpp"
#include "kernels/emulator/faults.hpp"
#include "kernels/layout.hpp"

namespace engine {
namespace emulator {
namespace {

// Each host thread may hold 1,024 stacks of two mappings each, and Linux allows a process about 65,000.
constexpr int kMaxHostThreads = 24;

class EmulatorDevice final : public Device {
 public:
  EmulatorDevice(const Card& card, const EmulatorOptions& options)
      : Device(DeviceKind::kEmulator,
               {card.target, &nhwc_layout(), options.registry == nullptr ? &emu::registry() : options.registry}),
        capacity_(card.usable_bytes()),
        order_(options.order),
        one_block_(options.one_block),
        counts_(options.counts) {
    const int host_threads = options.global_races ? 1 : std::clamp(options.host_threads, 1, kMaxHostThreads);
    for (int i = 0; i < host_threads; ++i) runners_.emplace_back(backend().target, options, memory_);
  }

  std::string description() const override {
    const Target& target = backend().target;
    return fmt::format("emulated {} (sm_{}) on {} CPU thread{}; its times are not GPU times", target.name,
                       target.compute_capability, runners_.size(), runners_.size() == 1 ? "" : "s");
  }

  Index free_bytes() const override { return std::min(capacity_ - memory_.allocated_bytes(), usable_host_bytes()); }

  void zero(void* destination, Index bytes) override {
    if (bytes == 0) return;
    const auto opened = open_for_copy(destination, bytes);
    std::memset(destination, 0, bytes);
  }

  void copy_in(void* destination, const void* source, Index bytes) override {
    if (bytes == 0) return;
    const auto opened = open_for_copy(destination, bytes);
    std::memcpy(destination, source, bytes);
  }

  void copy_out(void* destination, const void* source, Index bytes) override {
    if (bytes == 0) return;
    const auto opened = open_for_copy(source, bytes);
    std::memcpy(destination, source, bytes);
  }

  // A launcher that cannot be recorded may look at the results so far, so those before it run first.
  void run(const LaunchList& launches) override {
    auto next = launches.begin();
    for (auto last = next; last != launches.end(); ++last) {
      if (!last->implementation->can_be_recorded) execute(capture({std::exchange(next, last), last}));
    }
    execute(capture({next, launches.end()}));
  }

  std::function<void()> record(const LaunchList& launches) override {
    if (!std::ranges::all_of(launches, &Implementation::can_be_recorded, &Launch::implementation)) {
      return [this, launches] { run(launches); };
    }
    return [this, kernels = capture(launches)] {
      synchronize();
      execute(kernels);
    };
  }

  // Only a launcher that was called directly leaves anything on the stream.
  void synchronize() override { execute(std::exchange(stream_, {})); }

 private:
  Buffer try_allocate(Index bytes) override { return bytes <= free_bytes() ? memory_.try_allocate(bytes) : Buffer(); }

  void* stream() override { return &stream_; }

  GlobalMemory::Opened open_for_copy(const void* address, Index bytes) {
    synchronize();
    return memory_.open(address, bytes);
  }

  Stream capture(std::span<const Launch> launches) {
    synchronize();
    for (const Launch& launch : launches) {
      const std::size_t first = stream_.size();
      try {
        launch.implementation->launch(launch.call);
      } catch (const std::exception& error) {
        stream_.clear();
        throw std::runtime_error(fmt::format("{}: {}", describe(launch), error.what()));
      }
      for (Kernel& kernel : std::span(stream_).subspan(first)) kernel.name = describe(launch);
    }
    return std::exchange(stream_, {});
  }

  void execute(std::span<const Kernel> stream) {
    for (auto next = stream.begin(); next != stream.end();) {
      const auto host = std::find_if(next, stream.end(), [](const Kernel& kernel) { return !kernel.body; });
      execute_kernels({next, host});
      if (host == stream.end()) return;
      host->host_code(*this, memory_);
      next = host + 1;
    }
  }

  void execute_kernels(std::span<const Kernel> kernels) {
    if (kernels.empty()) return;
    const auto opened = memory_.open_all();
    const FaultTrap trap;
    for (const Kernel& kernel : kernels) {
      try {
        run_blocks(kernel);
      } catch (const KernelFault& error) {
        throw KernelFault(kernel.name + ", " + error.place(), error.fault());
      }
      if (const auto damage = memory_.find_damage()) {
        throw KernelFault(kernel.name + ": ", {FaultKind::kOutOfBounds, "out-of-bounds write " + *damage});
      }
    }
  }

  void run_blocks(const Kernel& kernel) {
    const Index blocks = one_block_ ? 1 : kernel.grid.blocks_x * kernel.grid.blocks_y * kernel.grid.blocks_z;
    std::atomic<Index> next_turn = 0;
    std::exception_ptr failure;  // an exception cannot leave a parallel region
#pragma omp parallel num_threads(runners_.size()) if (blocks > 1 && kernel.shared_variables.empty())
    try {
      FaultTrap::prepare_this_thread();
      BlockRunner& runner = runners_[omp_get_thread_num()];
      runner.monitor().races().start_launch();
      for (Index turn = next_turn++; turn < blocks; turn = next_turn++) {
        runner.run(kernel, order_ == ThreadOrder::kForward ? turn : blocks - 1 - turn);
      }
    } catch (const std::exception&) {
      next_turn = blocks;
#pragma omp critical
      if (!failure) failure = std::current_exception();
    }
    for (BlockRunner& runner : runners_) {
      if (AccessCounter* counter = runner.monitor().counter()) counter->move_into(*counts_);
    }
    if (failure) std::rethrow_exception(failure);
  }

  Index capacity_;
  ThreadOrder order_;
  bool one_block_;
  CountsByCode* counts_;
  GlobalMemory memory_;
  std::deque<BlockRunner> runners_;  // one for each host thread
  Stream stream_;
};

}  // namespace
}  // namespace emulator

std::unique_ptr<Device> make_emulator(const Card& card, EmulatorOptions options) {
  return std::make_unique<emulator::EmulatorDevice>(card, options);
}

}  // namespace engine
