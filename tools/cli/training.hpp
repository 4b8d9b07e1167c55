// A training run as the user sees it: the bar, a line and a checkpoint for each epoch, and the closing lines.
#pragma once

#include <string>
#include <vector>

#include "core/io/checkpoint_store.hpp"
#include "tools/cli/json_report.hpp"
#include "tools/cli/progress_bar.hpp"

namespace engine::cli {

class Training {
 public:
  Training(Session& session, const RunRecord& start, bool emulated, monitor::Sampler* sampler);

  // Both stop early on a signal.
  void run_steps(Index steps);
  // Only rank 0 has a store.
  void run_epochs(Index epochs, const CheckpointStore* store);

  // Throws Diverged rather than return weights that are not fit to save.
  StateDict finite_weights() const;

  TrainReport report() const;
  std::string closing_lines() const;

 private:
  void save_epoch(const EpochResult& epoch, const CheckpointStore& store);
  void save_stopped(const CheckpointStore& store) const;
  Index steps() const { return trainer_.effort().steps; }
  double seconds_per(Index count) const { return count > 0 ? seconds_ / static_cast<double>(count) : 0; }

  Session& session_;
  const char* time_label_;
  ProgressBar bar_;
  Trainer trainer_;
  bool counts_steps_ = false;
  std::vector<EpochResult> epochs_;
  double seconds_ = 0;
};

}  // namespace engine::cli
