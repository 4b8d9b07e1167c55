// The files of CIFAR-10's two releases. Each has five training batches, a test batch, and the names of the classes.
// The parsers throw BadInput with no file name, and the caller adds it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/listener.hpp"
#include "data/loaded_set.hpp"

namespace engine::cifar {

constexpr const char* kName = "cifar10";
constexpr Index kClasses = 10;
constexpr Index kRecordBytes = 1 + kImageBytes;  // in the binary release: a label, then an image
constexpr Index kMaxNamesFileBytes = 4096;
constexpr Index kMaxLoadedBatchBytes = Index{1} << 30;  // the official ones have 30 MiB

std::vector<std::string> usual_class_names();

struct Release {
  std::string_view folder;
  std::string_view batch_extension;
  std::string_view names_file;
  std::string_view archive;  // the official one
  Index archive_bytes;
  std::string_view archive_sha256;
  void (*append_batch)(std::string_view bytes, LabelledImages& images);
  std::vector<std::string> (*parse_names)(std::string_view bytes);

  std::vector<std::string> batch_files(Split split) const;
  std::vector<std::string> batch_files() const;  // of both splits
  [[noreturn]] void refuse_empty(std::string_view place, Split split) const;
};

void append_records(std::string_view bytes, LabelledImages& images);
std::vector<std::string> parse_name_lines(std::string_view bytes);
void append_pickled_batch(std::string_view bytes, LabelledImages& images);
std::vector<std::string> parse_pickled_names(std::string_view bytes);

inline constexpr Release kBinary{
    .folder = "cifar-10-batches-bin",
    .batch_extension = ".bin",
    .names_file = "batches.meta.txt",
    .archive = "cifar-10-binary.tar.gz",
    .archive_bytes = 170'052'171,
    .archive_sha256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    .append_batch = append_records,
    .parse_names = parse_name_lines,
};

inline constexpr Release kPython{
    .folder = "cifar-10-batches-py",
    .batch_extension = "",
    .names_file = "batches.meta",
    .archive = "cifar-10-python.tar.gz",
    .archive_bytes = 170'498'071,
    .archive_sha256 = "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    .append_batch = append_pickled_batch,
    .parse_names = parse_pickled_names,
};

// The checks of a binary batch, for reading one in pieces. `start` is its first bytes.
Index count_records(Index file_bytes, std::string_view start);
std::int32_t checked_label(Index record, std::uint8_t label);

// All black with label 0. A download or a disk that failed leaves such records.
bool is_zero_filled(std::int32_t label, const std::uint8_t* image);
// Says so if a batch file is empty, or if any of the records that were `checked` is zero-filled. Both are allowed.
void note_gaps(const Listener& listener, const std::string& file, Index checked, Index zero_filled);

}  // namespace engine::cifar
