// A file opened for reading. Every failure is a BadInput that names it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/descriptor.hpp"
#include "core/tensor_type.hpp"

namespace engine {

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  Index size() const { return size_; }  // when it was opened
  int descriptor() const { return descriptor_.get(); }

  void read_into(void* destination, Index offset, Index bytes) const;

  template <class T>
  std::vector<T> read(Index offset, Index count) const {
    std::vector<T> values(count);
    read_into(values.data(), offset, count * static_cast<Index>(sizeof(T)));
    return values;
  }

  // Fewer bytes if the file is shorter.
  std::string read_start(Index bytes) const;
  // Refuses a larger file unread. `kind` ends the phrase "the limit for".
  std::string read_whole(Index max_bytes, std::string_view kind) const;

  // Throws BadInput: "PATH: problem".
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  Index size_ = 0;
};

}  // namespace engine
