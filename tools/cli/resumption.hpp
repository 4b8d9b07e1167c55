// What a resumed run starts from: one of our checkpoints, or the .pth file of the course's PyTorch program.
#pragma once

#include <filesystem>
#include <optional>

#include "core/io/checkpoint.hpp"
#include "core/train/session.hpp"

namespace engine::cli {

class Resumption {
 public:
  // A .pth file holds no recipe, and gets `usual`. Throws BadInput.
  Resumption(std::filesystem::path path, const NetId& net, const Recipe& usual, const DataSet& data);

  const RunRecord& record() const { return record_; }
  // Whether its accuracy is yet to be matched by a best checkpoint of our own.
  bool brings_best() const { return !own_ && record_.test_accuracy > 0; }

  // The part of the stopped epoch that still counts. It is empty if this run would cut the data into other batches.
  PartEpoch part_under(const Recipe& recipe, Index train_images) const;

  // Gives the session the weights and the velocities, and says where the run starts.
  void load(Session& session, const RunRecord& start) const;

 private:
  std::filesystem::path path_;
  WeightsReader file_;
  std::optional<CheckpointReader> own_;
  RunRecord record_;
};

}  // namespace engine::cli
