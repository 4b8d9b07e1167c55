// A claim that only one process can hold, and that a kill gives up.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "core/io/descriptor.hpp"

namespace engine {

class FileLock {
 public:
  // It does not wait. Where the file system has no locks, every process holds it.
  explicit FileLock(std::filesystem::path path) : path_(std::move(path)) {
    while (!file_) {
      Descriptor file(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));  // NFS locks only what can be written
      if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return;
      if (!was_removed(file)) file_.emplace(std::move(file));
    }
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (file_) unlink(path_.c_str());
  }

  bool is_held() const { return file_.has_value(); }

 private:
  // By its last holder, between our opening and our locking.
  bool was_removed(const Descriptor& file) const {
    struct stat opened{};
    struct stat named{};
    return fstat(file.get(), &opened) == 0 && (stat(path_.c_str(), &named) != 0 || named.st_ino != opened.st_ino);
  }

  std::filesystem::path path_;
  std::optional<Descriptor> file_;
};

}  // namespace engine
