#include "core/io/mapped_file.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace engine {

MappedFile::MappedFile(std::filesystem::path path) : file_(std::move(path)) {
  if (file_.size() == 0) return;
  void* memory = mmap(nullptr, file_.size(), PROT_READ, MAP_SHARED, file_.descriptor(), 0);
  if (memory == MAP_FAILED) file_.reject(fmt::format("cannot map it: {}.", std::strerror(errno)));
  madvise(memory, file_.size(), MADV_RANDOM);  // or each fault would read far ahead from the disk
  bytes_ = static_cast<std::uint8_t*>(memory);
}

MappedFile::~MappedFile() {
  if (bytes_ != nullptr) munmap(bytes_, file_.size());
}

void MappedFile::require_whole() const {
  struct stat status{};
  if (fstat(file_.descriptor(), &status) != 0 || status.st_size < file_.size()) {
    file_.reject("it became shorter while it was being read.");
  }
}

void MappedFile::release(Index offset, Index count) const {
  // A fault also maps the cached pages around it, up to a huge page's worth.
  constexpr Index kReach = Index{2} << 20;
  const Index begin = std::max<Index>(offset / kReach - 1, 0) * kReach;
  const Index end = std::min(round_up(offset + count, kReach) + kReach, file_.size());
  madvise(bytes_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace engine
