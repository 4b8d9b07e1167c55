// Writing a file so that a crash, a kill or a full disk leaves either the old contents or the new, and never a mix.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace engine {

// Writes the pieces end to end. A symbolic link is followed, and stays a link. A pipe or a device, such as
// /dev/stdout, cannot be replaced and is written directly. Throws std::system_error.
void write_atomically(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);

// Throws BadInput, naming `purpose`, if write_atomically could not create a file of this size. It leaves the file
// alone, and clears its folder of the temporary files of writers that were killed.
void require_writable(const std::filesystem::path& path, std::string_view purpose, std::int64_t bytes = 1);

// Throws BadInput, naming both purposes, if writing `output` would replace `other`.
void require_distinct(const std::filesystem::path& output, std::string_view purpose, const std::filesystem::path& other,
                      std::string_view other_purpose);

}  // namespace engine
