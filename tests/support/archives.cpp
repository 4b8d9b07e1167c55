#include "tests/support/archives.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <numeric>

#include "tests/support/files.hpp"

namespace engine::test {
namespace {

constexpr Index kBlockBytes = 512;

}  // namespace

std::string tar_header(const std::string& path, Index bytes, char type) {
  std::string header(kBlockBytes, '\0');
  const auto put = [&](std::size_t place, const std::string& text) { header.replace(place, text.size(), text); };
  put(0, path);
  put(100, "0000644");
  put(124, fmt::format("{:011o}", bytes));
  put(148, std::string(8, ' ') + type + (type == '0' ? "" : "elsewhere"));  // the checksum counts itself as spaces
  put(257, "ustar  ");
  put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)) + '\0');
  return header;
}

std::string tar(const pickled::Files& files) {
  std::string bytes;
  for (const auto& [path, contents] : files) {
    bytes += tar_header(path, std::ssize(contents)) + contents;
    bytes.resize(round_up(std::ssize(bytes), kBlockBytes));
  }
  return bytes + std::string(2 * kBlockBytes, '\0');
}

std::string gzip(const std::string& bytes) {
  const TempFolder folder;
  gzFile file = gzopen((folder.path() / "packed").c_str(), "wb1");
  gzwrite(file, bytes.data(), bytes.size());
  REQUIRE(gzclose(file) == Z_OK);
  return read_file(folder.path() / "packed");
}

pickled::Files binary_release(Index per_file, Index test) {
  pickled::Files files{{"cifar-10-batches-bin/test_batch.bin", cifar_records(5 * per_file, test)}};
  for (int file = 0; file < 5; ++file) {
    files[fmt::format("cifar-10-batches-bin/data_batch_{}.bin", file + 1)] = cifar_records(file * per_file, per_file);
  }
  return files;
}

pickled::Files python_release(Index per_file, Index test, pickled::ArrayForm form) {
  pickled::Files files;
  for (const auto& [path, records] : binary_release(per_file, test)) {
    files["cifar-10-batches-py/" + std::filesystem::path(path).stem().string()] = pickled::cifar_batch(records, form);
  }
  return files;
}

}  // namespace engine::test
