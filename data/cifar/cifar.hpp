// CIFAR-10 as a data set. A split's files are not parsed until it is asked for, so evaluation needs only the test
// batch. All of these throw BadInput.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "data/cifar/format.hpp"

namespace engine::cifar {

// The official archives unpack to 178 MiB, in 9 entries.
constexpr Index kMaxArchiveBytes = Index{1} << 30;  // packed or unpacked
constexpr Index kMaxArchiveEntries = 10000;

// Where a download keeps its files until all are sound.
constexpr std::string_view kUnpackingFolder = "cifar-10-unpacking";

// The folder of this release's batch files, which is either `folder` or the usual one within it. A trace of one is
// enough, so that a broken copy is reported and not passed over.
std::optional<std::filesystem::path> find_release(const Release& release, const std::filesystem::path& folder);

std::unique_ptr<DataSet> open_binary(const std::filesystem::path& folder, const Listener& listener = {});
std::unique_ptr<DataSet> open_python(const std::filesystem::path& folder, const Listener& listener = {});

// One release's files, by their names alone. No path in an archive is ever used.
struct Unpacked {
  const Release* release = nullptr;
  std::map<std::string, std::string> files;
};

Unpacked read_archive(const std::filesystem::path& path);
std::unique_ptr<DataSet> open_unpacked(Unpacked contents, const std::filesystem::path& archive,
                                       const Listener& listener = {});

// Unlike std::filesystem::exists, this counts a link whose target has gone.
inline bool is_present(const std::filesystem::path& path) { return exists(symlink_status(path)); }

}  // namespace engine::cifar
