#include "tools/monitor/sampler.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <ctime>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>

#include "core/error.hpp"
#include "tools/monitor/nvml.hpp"

namespace engine::monitor {
namespace {

using Seconds = std::chrono::duration<double>;

// The clock on the wall, and the processor time of all this process's threads.
struct Times {
  double wall = 0;
  double cpu = 0;

  static Times now() {
    return {Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(),
            static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
  }
  Times operator+(Times other) const { return {wall + other.wall, cpu + other.cpu}; }
  Times operator-(Times other) const { return {wall - other.wall, cpu - other.cpu}; }
};

// From the file that top reads.
void read_host_memory(Measures& measures) {
  double mapped_pages = 0;
  double resident_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages)) return;
  measures.host_memory_bytes = resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
  measures.host_memory_percent = 100 * resident_pages / static_cast<double>(sysconf(_SC_PHYS_PAGES));
}

}  // namespace

class Sampler::Worker {
 public:
  explicit Worker(SamplerOptions options) : options_(std::move(options)) {
    try {
      if (!options_.gpu_uuid.empty()) gpu_.emplace(options_.nvml_library, options_.gpu_uuid);
    } catch (const Unavailable& reason) {
      why_no_gpu_ = reason.what();
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { keep_sampling(stop); });
  }

  void set_training(bool on) {
    std::unique_lock lock(mutex_);
    finished_phases_ = trained();
    phase_start_ = on ? std::optional(Times::now()) : std::nullopt;
    changed_.notify_one();
    // However short a run is, it gets one sample.
    if (!on && sampled_.wall == 0 && finished_phases_.wall > 0) take_sample(lock);
  }

  std::optional<Sample> latest() const {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

  std::vector<std::string> warnings() const {
    const std::scoped_lock lock(mutex_);
    const Index others = other_processes_.value_or(0);
    if (others == 0) return {};
    return {
        fmt::format("{} other process{} used this GPU, so the times and the GPU's measures are not this run's alone.",
                    others, others == 1 ? "" : "es")};
  }

  Summary summary() const {
    const std::scoped_lock lock(mutex_);
    Summary summary = history_.summary();
    summary.other_gpu_processes = other_processes_;
    if (!why_no_gpu_.empty()) summary.notes.push_back(why_no_gpu_ + ".");
    if (gpu_ && sampled_.wall < options_.gpu_window_seconds) {
      summary.notes.push_back(fmt::format("The GPU's utilisation and power need more than {:g} s of training.",
                                          options_.gpu_window_seconds));
    } else if (gpu_ && !summary.medians.gpu_percent) {
      summary.notes.emplace_back("This GPU does not report its utilisation. None does under MIG.");
    }
    return summary;
  }

 private:
  Times trained() const { return phase_start_ ? finished_phases_ + (Times::now() - *phase_start_) : finished_phases_; }

  void keep_sampling(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return phase_start_.has_value(); }) && !stop.stop_requested()) {
      const double until_due = sampled_.wall + options_.interval_seconds - trained().wall;
      if (until_due > 0) {
        changed_.wait_for(lock, stop, Seconds(until_due), [this] { return !phase_start_; });
      } else {
        take_sample(lock);
      }
    }
  }

  void take_sample(std::unique_lock<std::mutex>& lock) {
    const Times now = trained();
    const Times since = now - std::exchange(sampled_, now);
    Sample sample{.seconds = now.wall, .measures = {.cpu_percent = 100 * since.cpu / since.wall}};

    // NVML may take milliseconds, and the training thread must not wait for that.
    lock.unlock();
    read_host_memory(sample.measures);
    std::optional<Index> others;
    if (gpu_) {
      gpu_->read_levels(sample);
      if (now.wall >= options_.gpu_window_seconds) gpu_->read_averages(sample.measures);
      others = gpu_->other_processes();
    }
    lock.lock();

    other_processes_ = std::max(other_processes_, others);
    history_.add(sample);
    latest_ = std::move(sample);
  }

  SamplerOptions options_;
  std::optional<Nvml> gpu_;
  std::string why_no_gpu_;

  mutable std::mutex mutex_;  // guards all that follows
  std::condition_variable_any changed_;
  std::optional<Times> phase_start_;
  Times finished_phases_;
  Times sampled_;  // the training time of the latest sample
  History history_;
  std::optional<Sample> latest_;
  std::optional<Index> other_processes_;

  std::jthread thread_;  // last, so that it stops first
};

Sampler::Sampler(const SamplerOptions& options) : worker_(std::make_unique<Worker>(options)) {}
Sampler::~Sampler() = default;

void Sampler::set_training(bool on) { worker_->set_training(on); }
std::optional<Sample> Sampler::latest() const { return worker_->latest(); }
std::vector<std::string> Sampler::warnings() const { return worker_->warnings(); }

Summary Sampler::summary() const {
  Summary summary = worker_->summary();
  summary.warnings = warnings();
  return summary;
}

}  // namespace engine::monitor
