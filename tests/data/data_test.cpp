#include "data/data.hpp"

#include <algorithm>

#include "data/cifar/cifar.hpp"
#include "tests/data/records.hpp"

namespace engine::test {
namespace {

namespace fs = std::filesystem;

struct Release {
  TempFolder folder;
  fs::path batches = folder.path() / "cifar-10-batches-bin";

  Release() { write_cifar(folder, batches, 2, 3); }
  std::unique_ptr<DataSet> open() const { return open_data_set(folder.path().string()); }
};

TEST_CASE_FIXTURE(Release, "the release is found from its own folder, from the one above, and by default") {
  for (const auto& data : {open(), open_data_set(batches.string()), open_data_set({}, folder.path())}) {
    CHECK(data->name() == "cifar10");
    check_usual_images(*data);
  }
}

TEST_CASE_FIXTURE(Release, "a file may hold no records, or more than one chunk") {
  folder.write(batches / "data_batch_4.bin", "");
  folder.write(batches / "data_batch_5.bin", cifar_records(6, kChunkImages + 1));
  CHECK(open()->count(Split::kTrain) == kChunkImages + 7);
  CHECK((records_of(*open(), Split::kTrain) == cifar_records(0, kChunkImages + 7)));
}

TEST_CASE_FIXTURE(Release, "damage is named, and touches only its own split") {
  fs::remove(batches / "data_batch_3.bin");
  check_refused("data_batch_3.bin: cannot open it", [this] { open()->count(Split::kTrain); });
  CHECK(open()->count(Split::kTest) == 3);

  fs::resize_file(batches / "test_batch.bin", 5000);
  check_refused("it has 5000 bytes, and a multiple of 3073 is expected (30730000",
                [this] { open()->count(Split::kTest); });

  folder.write(batches / "test_batch.bin", "");
  check_refused("the test split is empty", [this] { open()->count(Split::kTest); });

  folder.write(batches / "test_batch.bin", cifar_records(0, 2) + std::string(1 + kImageBytes, 10));
  check_refused("test_batch.bin: record 2 (at byte 6146) has label 10", [this] { records_of(*open(), Split::kTest); });
}

TEST_CASE_FIXTURE(Release, "class names come from batches.meta.txt when it is there") {
  CHECK(open()->class_names().at(9) == "truck");
  folder.write(batches / "batches.meta.txt", "a\r\nb b \r\nc\rd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nj\r\n\r\n");
  CHECK(open()->class_names() == std::vector<std::string>{"a", "b b", "c", "d", "e", "f", "g", "h", "i", "j"});
  folder.write(batches / "batches.meta.txt", "a\n");
  check_refused("it names 1 classes", [this] { open()->class_names(); });
}

TEST_CASE("only a default folder with no trace of CIFAR-10 gives the built-in set") {
  const TempFolder folder;
  CHECK(open_data_set({}, folder.path())->name() == "builtin");
  CHECK(open_data_set({}, folder.path() / "none")->name() == "builtin");
  check_refused("holds neither", [&] { open_data_set(folder.path().string()); });
  check_refused("no such folder", [&] { open_data_set((folder.path() / "none").string()); });

  fs::create_directory(folder.path() / "cifar-10-batches-bin");
  check_refused("data_batch_1.bin", [&] { open_data_set({}, folder.path())->count(Split::kTrain); });
}

TEST_CASE("the built-in set is balanced, repeatable, and shares no image between its splits") {
  const auto digests = [](Split split) {
    std::vector<std::size_t> hashes;
    std::vector<Index> per_class(10);
    const auto data = open_data_set("builtin");
    data->stream(split, [&](const Chunk& chunk) {
      for (std::size_t index = 0; index < chunk.labels.size(); ++index) {
        const auto* image = reinterpret_cast<const char*>(&chunk.images[index * kImageBytes]);
        hashes.push_back(std::hash<std::string_view>()({image, kImageBytes}));
        ++per_class.at(chunk.labels[index]);
      }
    });
    CHECK(per_class == std::vector<Index>(data->class_names().size(), data->count(split) / 10));
    return hashes;
  };
  std::vector<std::size_t> all = digests(Split::kTest);
  CHECK(all.size() == 10000);
  CHECK(all == digests(Split::kTest));

  std::ranges::copy(digests(Split::kTrain), std::back_inserter(all));
  std::ranges::sort(all);
  CHECK(all.size() == 60000);
  CHECK((std::ranges::adjacent_find(all) == all.end()));
}

TEST_CASE_FIXTURE(Release, "an empty or zero-filled file gets one note, however it is read") {
  const std::string zeros(cifar::kRecordBytes, 0);
  folder.write(batches / "data_batch_2.bin", "");
  folder.write(batches / "data_batch_3.bin", cifar_records(0, 2) + zeros);
  cifar::Unpacked archive{&cifar::kBinary};
  for (const std::string& name : cifar::kBinary.batch_files()) archive.files[name] = read_file(batches / name);
  for (const std::string way : {"whole", "in batches", "archived"}) {
    std::vector<std::string> notes;
    const Listener listener{.note = [&](const std::string& note) { notes.push_back(note); }};
    const auto data = way == "archived" ? cifar::open_unpacked(archive, "archive", listener)
                                        : open_data_set(batches.string(), "", listener);
    if (way == "whole") data->stream(Split::kTrain, [](const Chunk&) {});
    data->reader(Split::kTrain);
    REQUIRE(notes.size() == 2);
    CHECK(contains(notes[0], "data_batch_2.bin is empty"));
    CHECK(contains(notes[1], "data_batch_3.bin has nothing but zeros in 1 of the 3 records"));
  }
}

TEST_CASE_FIXTURE(Release, "a test set is known by its images and labels, in any order") {
  const TestSet first = test_set_of(*open());
  const auto differs = [&](const std::string& records) {
    folder.write(batches / "test_batch.bin", records);
    return test_set_of(*open()).differs_from(first);
  };
  CHECK_FALSE(differs(cifar_records(11, 2) + cifar_records(10, 1)));
  CHECK(differs(cifar_records(20, 3)));
  CHECK(differs(cifar_records(10, 3).replace(0, 1, "\5")));
}

}  // namespace
}  // namespace engine::test
