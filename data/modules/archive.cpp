// The module that links libarchive.
#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zlib.h>

#include <memory>
#include <vector>

#include "core/error.hpp"
#include "data/modules/modules.hpp"

namespace engine {
namespace {

constexpr std::size_t kPieceBytes = 1 << 18;

// libarchive skips gzip's checksum, and so would pass damaged pixels. zlib checks it, and passes other files through.
class Unzipped {
 public:
  Unzipped(int descriptor, std::int64_t max_bytes) : file_(gzdopen(dup(descriptor), "rb"), gzclose), room_(max_bytes) {
    if (!file_) throw std::bad_alloc();
    gzbuffer(file_.get(), kPieceBytes);
  }

  // The bytes in piece(): 0 at the end, and -1 after a problem.
  int read() {
    const int count = gzread(file_.get(), piece_.data(), kPieceBytes);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    room_ -= count;
    if (status == Z_BUF_ERROR) problem_ = "it is cut off";
    if (status == Z_DATA_ERROR) problem_ = "it is damaged: its compressed data fails its checks";
    if (room_ < 0) problem_ = "it unpacks to more than the limit";
    return problem_.empty() ? count : -1;
  }

  const char* piece() const { return piece_.data(); }
  const std::string& problem() const { return problem_; }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::int64_t room_;
  std::vector<char> piece_ = std::vector<char>(kPieceBytes);
  std::string problem_;
};

la_ssize_t supply(archive* /*reader*/, void* source, const void** piece) {
  *piece = static_cast<Unzipped*>(source)->piece();
  return static_cast<Unzipped*>(source)->read();
}

void read_archive(int descriptor, std::int64_t max_bytes, const ArchiveVisitor& visitor) {
  Unzipped source(descriptor, max_bytes);
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const auto check = [&](la_ssize_t status, const std::string& meaning) {
    if (!source.problem().empty()) throw BadInput(source.problem());
    if (status >= 0 || status == ARCHIVE_WARN) return status;
    const char* detail = archive_error_string(reader.get());
    throw BadInput(meaning + (detail != nullptr ? " (" + std::string(detail) + ")" : ""));
  };
  // Not "all", which includes filters that start other programs.
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                             archive_read_support_filter_xz, archive_read_support_filter_zstd,
                             archive_read_support_format_tar, archive_read_support_format_zip_streamable}) {
    support(reader.get());
  }
  check(archive_read_open(reader.get(), &source, nullptr, supply, nullptr), "it is not a tar or zip archive");

  const std::string damaged = "it is cut off or damaged";
  std::vector<char> piece(kPieceBytes);
  std::int64_t room = max_bytes;
  for (archive_entry* entry = nullptr; check(archive_read_next_header(reader.get(), &entry), damaged) != ARCHIVE_EOF;) {
    const char* path = archive_entry_pathname(entry);
    if (archive_entry_size(entry) > room) throw BadInput("it unpacks to more than the limit");
    visitor.begin_entry({path != nullptr ? path : "", archive_entry_size(entry),
                         archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr});
    while (const la_ssize_t count = check(archive_read_data(reader.get(), piece.data(), kPieceBytes), damaged)) {
      if (count < 0) throw BadInput(damaged + ": an entry fails its checks");  // which libarchive only warns of
      room -= count;
      if (room < 0) throw BadInput("it unpacks to more than the limit");
      visitor.contents({piece.data(), static_cast<std::size_t>(count)});
    }
  }
  while (check(source.read(), damaged) > 0) continue;  // the checksum comes last
}

}  // namespace
}  // namespace engine

extern "C" const engine::ArchiveModule engine_module{engine::read_archive};
