// Writing a file so that a crash, a kill or a full disk leaves either the old contents or the new, and never a mix.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace engine {

struct WriteFailed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Writes the pieces end to end. A symbolic link is followed, and stays a link. A pipe or a device, such as
// /dev/stdout, cannot be replaced and is written directly. Throws WriteFailed.
void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);

// Runs every one of `writers`, since one file's disk may be full while another's has room. Then throws WriteFailed for
// all that failed.
void write_each(std::initializer_list<std::function<void()>> writers);

// Throws BadInput, naming `purpose`, if write_atomically could not create files of these sizes there, all at once. It
// leaves the file alone, and clears its folder of the temporary files of writers that were killed.
void require_writable(const std::filesystem::path& path, std::string_view purpose,
                      const std::vector<std::int64_t>& sizes = {1});

// Whether write_atomically would take the place of a file that is there now.
bool would_replace(const std::filesystem::path& path);

// Throws BadInput, naming both purposes, if writing `output` would replace `other`.
void require_distinct(const std::filesystem::path& output, std::string_view purpose, const std::filesystem::path& other,
                      std::string_view other_purpose);

}  // namespace engine
