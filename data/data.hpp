// The data sets that `--data` can name.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "core/io/checkpoint.hpp"
#include "core/train/data_set.hpp"
#include "data/listener.hpp"

namespace engine {

constexpr const char* kBuiltinName = "builtin";
constexpr const char* kDefaultDataFolder = "data";
constexpr const char* kHowToGetCifar = "engine data download";

// What is at `place`: an archive, or a folder with a release of CIFAR-10, its archive, or images, perhaps within one
// more folder. Null if there is no trace of any. Throws BadInput.
std::unique_ptr<DataSet> find_data_set(const std::filesystem::path& place, const Listener& listener = {});

// `choice` is such a place, or "builtin". With no choice: what `default_folder` holds, and otherwise the built-in set.
// Throws BadInput.
std::unique_ptr<DataSet> open_data_set(const std::optional<std::string>& choice,
                                       const std::filesystem::path& default_folder = kDefaultDataFolder,
                                       const Listener& listener = {});

// Reads every test image. The same images give the same value, in any form of the data set. Throws BadInput.
TestSet test_set_of(const DataSet& data);

}  // namespace engine
