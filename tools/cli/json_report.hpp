// What --json writes.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/graph/cost.hpp"
#include "core/train/trainer.hpp"
#include "tools/cli/setup.hpp"
#include "tools/monitor/verdict.hpp"

namespace engine::cli {

struct TrainReport {
  RunRecord record;
  Index steps = 0;  // in this run
  double seconds = 0;
  std::optional<float> last_loss;
  std::vector<EpochResult> epochs;
  Effort effort;
  bool was_stopped = false;
  std::optional<monitor::Summary> measures;  // empty with --no-monitor
  monitor::Verdict verdict;
};

struct EvalReport {
  Score score;
  std::vector<std::optional<double>> class_accuracy;  // empty for a class that has no test images
};

void write_json(const std::filesystem::path& path, const Setup& setup, const DataSet& data, const TrainReport& report);
void write_json(const std::filesystem::path& path, const Setup& setup, const DataSet& data, const EvalReport& report);
void write_json(const std::filesystem::path& path, const std::vector<NetCost>& nets);
void write_json(const std::filesystem::path& path, const NetCost& net);

}  // namespace engine::cli
