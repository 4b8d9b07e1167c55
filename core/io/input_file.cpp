#include "core/io/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "core/error.hpp"

namespace engine {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.get() < 0 || fstat(descriptor_.get(), &status) != 0) {
    reject(fmt::format("cannot open it: {}.", std::strerror(errno)));
  }
  if (S_ISDIR(status.st_mode)) reject("it is a folder, and a file is needed.");
  if (!S_ISREG(status.st_mode)) reject("it is a pipe or a device, and a file is needed.");
  size_ = status.st_size;
}

void InputFile::read_into(void* destination, Index offset, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const Index count = pread(descriptor_.get(), static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (count < 0) reject(fmt::format("cannot read it: {}.", std::strerror(errno)));
    if (count == 0) reject("it became shorter while it was being read.");
    done += count;
  }
}

std::string InputFile::read_start(Index bytes) const {
  std::string start(std::min(bytes, size_), '\0');
  read_into(start.data(), 0, std::ssize(start));
  return start;
}

std::string InputFile::read_whole(Index max_bytes, std::string_view kind) const {
  if (size_ > max_bytes) reject(fmt::format("it has {} bytes, and the limit for {} is {}.", size_, kind, max_bytes));
  return read_start(size_);
}

void InputFile::reject(std::string_view problem) const {
  throw BadInput(fmt::format("{}: {}", path_.string(), problem));
}

}  // namespace engine
