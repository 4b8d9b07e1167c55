// The data sets that `--data` can name.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "core/train/data_set.hpp"
#include "data/listener.hpp"

namespace engine {

constexpr const char* kBuiltinName = "builtin";
constexpr const char* kDefaultDataFolder = "data";
constexpr const char* kHowToGetCifar = "engine data download";

// What is at `place`: an archive, or a folder with a release of CIFAR-10, its archive, or images. Null if there is no
// trace of any. Throws BadInput.
std::unique_ptr<DataSet> find_data_set(const std::filesystem::path& place, const Listener& listener = {});

// `choice` is such a place, or "builtin". With no choice: what `default_folder` holds, and otherwise the built-in set.
// Throws BadInput.
std::unique_ptr<DataSet> open_data_set(const std::optional<std::string>& choice,
                                       const std::filesystem::path& default_folder = kDefaultDataFolder,
                                       const Listener& listener = {});

}  // namespace engine
