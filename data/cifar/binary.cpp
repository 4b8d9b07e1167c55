// The binary release is read where it lies, a piece at a time, so it may be larger than memory.
#include <algorithm>
#include <deque>

#include "core/io/byte_reader.hpp"
#include "core/io/mapped_file.hpp"
#include "data/cifar/cifar.hpp"

namespace engine::cifar {
namespace {

namespace fs = std::filesystem;

Index records_in(const InputFile& file) {
  const std::string start = file.read_start(1024);
  return naming_errors(file.path().native(), [&] { return count_records(file.size(), start); });
}

std::int32_t label_in(const InputFile& file, Index record, std::uint8_t label) {
  return naming_errors(file.path().native(), [&] { return checked_label(record, label); });
}

void stream_file(const InputFile& file, const ChunkSink& sink) {
  const Index records = records_in(file);
  std::vector<std::uint8_t> bytes(std::min(records, kChunkImages) * kRecordBytes);
  std::vector<std::int32_t> labels;
  for (Index first = 0; first < records; first += kChunkImages) {
    const Index count = std::min(kChunkImages, records - first);
    file.read_into(bytes.data(), first * kRecordBytes, count * kRecordBytes);
    labels.clear();
    for (Index index = 0; index < count; ++index) {
      const std::uint8_t* record = &bytes[index * kRecordBytes];
      labels.push_back(label_in(file, first + index, record[0]));
      std::copy(record + 1, record + kRecordBytes, &bytes[index * kImageBytes]);  // closes the gaps that labels leave
    }
    sink({std::span(bytes).first(count * kImageBytes), labels});
  }
}

class MappedRecords : public ImageReader {
 public:
  MappedRecords(const fs::path& folder, Split split) {
    for (const std::string& name : kBinary.batch_files(split)) {
      bytes_ += records_in(files_.emplace_back(folder / name).file()) * kRecordBytes;
    }
  }

  void read(std::span<const Index> indices, std::uint8_t* pixels, std::int32_t* labels) override {
    for (const MappedFile& file : files_) file.require_whole();
    for (Index place = 0; place < std::ssize(indices); ++place) {
      const auto [file, record] = locate(indices[place]);
      const std::uint8_t* bytes = file->bytes() + record * kRecordBytes;
      labels[place] = label_in(file->file(), record, bytes[0]);
      std::copy_n(bytes + 1, kImageBytes, pixels + place * kImageBytes);
      if (bytes_ > kMaxKeptBytes) file->release(record * kRecordBytes, kRecordBytes);
    }
  }

 private:
  // CIFAR-10 itself stays mapped, so that only its first epoch pays for page faults.
  static constexpr Index kMaxKeptBytes = Index{256} << 20;

  std::pair<const MappedFile*, Index> locate(Index record) const {
    for (const MappedFile& file : files_) {
      const Index records = file.file().size() / kRecordBytes;
      if (record < records) return {&file, record};
      record -= records;
    }
    files_.back().file().reject("it, or a batch file beside it, became shorter while it was being read.");
  }

  std::deque<MappedFile> files_;
  Index bytes_ = 0;
};

class BinaryRelease : public DataSet {
 public:
  explicit BinaryRelease(fs::path folder) : folder_(std::move(folder)) {}

  std::string name() const override { return kName; }
  std::string description() const override { return "CIFAR-10 in " + folder_.string(); }

  std::vector<std::string> class_names() const override {
    const fs::path path = folder_ / kBinary.names_file;
    if (!is_present(path)) return usual_class_names();
    const std::string text = InputFile(path).read_whole(kMaxNamesFileBytes, "class names");
    return naming_errors(path.native(), [&] { return parse_name_lines(text); });
  }

  Index count(Split split) const override {
    Index records = 0;
    for (const std::string& name : kBinary.batch_files(split)) records += records_in(InputFile(folder_ / name));
    if (records == 0) kBinary.refuse_empty(folder_.native(), split);
    return records;
  }

  void stream(Split split, const ChunkSink& sink) const override {
    for (const std::string& name : kBinary.batch_files(split)) stream_file(InputFile(folder_ / name), sink);
  }

  std::unique_ptr<ImageReader> reader(Split split) const override {
    return std::make_unique<MappedRecords>(folder_, split);
  }

 private:
  fs::path folder_;
};

}  // namespace

std::unique_ptr<DataSet> open_binary(const fs::path& folder) { return std::make_unique<BinaryRelease>(folder); }

}  // namespace engine::cifar
