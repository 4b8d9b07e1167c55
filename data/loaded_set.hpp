// For the formats that cannot be read a record at a time: a split is decoded once, and then kept in memory.
#pragma once

#include <map>

#include "core/train/data_set.hpp"

namespace engine {

struct LabelledImages {
  std::vector<std::uint8_t> pixels;  // kImageBytes for each label
  std::vector<std::int32_t> labels;

  bool operator==(const LabelledImages&) const = default;
};

class LoadedSet : public DataSet {
 public:
  Index count(Split split) const override { return std::ssize(loaded(split).labels); }
  void stream(Split split, const ChunkSink& sink) const override;
  std::unique_ptr<ImageReader> reader(Split split) const override;

 private:
  // Called when the split is first needed. Throws BadInput if it is missing, empty or damaged.
  virtual LabelledImages load(Split split) const = 0;
  const LabelledImages& loaded(Split split) const;

  mutable std::map<Split, LabelledImages> splits_;
};

}  // namespace engine
