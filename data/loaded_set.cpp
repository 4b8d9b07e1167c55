#include "data/loaded_set.hpp"

#include <algorithm>

namespace engine {
namespace {

class LoadedReader : public ImageReader {
 public:
  explicit LoadedReader(const LabelledImages& images) : images_(images) {}

  void read(std::span<const Index> indices, std::uint8_t* pixels, std::int32_t* labels) override {
    for (Index place = 0; place < std::ssize(indices); ++place) {
      labels[place] = images_.labels.at(indices[place]);
      std::copy_n(&images_.pixels[indices[place] * kImageBytes], kImageBytes, pixels + place * kImageBytes);
    }
  }

 private:
  const LabelledImages& images_;
};

}  // namespace

const LabelledImages& LoadedSet::loaded(Split split) const {
  if (!splits_.contains(split)) splits_.emplace(split, load(split));
  return splits_.at(split);
}

void LoadedSet::stream(Split split, const ChunkSink& sink) const {
  const LabelledImages& images = loaded(split);
  for (Index first = 0; first < std::ssize(images.labels); first += kChunkImages) {
    const Index count = std::min(kChunkImages, std::ssize(images.labels) - first);
    sink({std::span(images.pixels).subspan(first * kImageBytes, count * kImageBytes),
          std::span(images.labels).subspan(first, count)});
  }
}

std::unique_ptr<ImageReader> LoadedSet::reader(Split split) const {
  return std::make_unique<LoadedReader>(loaded(split));
}

}  // namespace engine
