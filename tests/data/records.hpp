#pragma once

#include "data/data.hpp"
#include "tests/support/files.hpp"

namespace engine::test {

// A split, turned back into CIFAR-10's records.
inline std::string records_of(const DataSet& data, Split split) {
  std::string bytes;
  data.stream(split, [&](const Chunk& chunk) {
    REQUIRE(std::ssize(chunk.labels) <= kChunkImages);
    REQUIRE(chunk.images.size() == chunk.labels.size() * kImageBytes);
    for (std::size_t index = 0; index < chunk.labels.size(); ++index) {
      bytes += static_cast<char>(chunk.labels[index]);
      bytes.append(reinterpret_cast<const char*>(&chunk.images[index * kImageBytes]), kImageBytes);
    }
  });
  return bytes;
}

// Both splits, which must be the images of write_cifar(2, 3), whether they are streamed or picked.
inline void check_usual_images(const DataSet& data) {
  CHECK(data.count(Split::kTrain) == 10);
  CHECK((records_of(data, Split::kTrain) == cifar_records(0, 10)));
  CHECK((records_of(data, Split::kTest) == cifar_records(10, 3)));
  std::vector<std::uint8_t> pixels(kImageBytes);
  std::int32_t label = 0;
  data.reader(Split::kTrain)->read(std::vector<Index>{7}, pixels.data(), &label);
  CHECK(label == 7);
  CHECK((std::string(pixels.begin(), pixels.end()) == cifar_records(7, 1).substr(1)));
}

}  // namespace engine::test
