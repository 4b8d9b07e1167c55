// Image files as data sets. All of these throw BadInput.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "core/train/data_set.hpp"
#include "data/listener.hpp"

namespace engine {

constexpr const char* kImagesName = "images";
constexpr Index kMaxFolderImages = 2'000'000;  // in one split. Each takes 3 KiB of memory
constexpr Index kMaxClasses = 100'000;
constexpr int kMaxFolderDepth = 16;

// The one folder in `folder`, if there is exactly one.
std::optional<std::filesystem::path> only_folder_in(const std::filesystem::path& folder);

// Whether it has a folder with the name of a split, such as train, test or val.
bool has_image_folders(const std::filesystem::path& folder);

// FOLDER/train/CLASS/* and FOLDER/test/CLASS/*. As in torchvision, the classes are numbered in the order of their
// names.
std::unique_ptr<DataSet> open_image_folders(const std::filesystem::path& folder, const Listener& listener);

// Whether `data` is such a set, and reads that file.
bool is_image_of(const DataSet& data, const std::filesystem::path& file);

// Each file, and the images under each folder.
std::vector<std::filesystem::path> expand_folders(const std::vector<std::filesystem::path>& paths,
                                                  const Listener& listener);

// The files, in order, as a test split in which every label is 0.
std::unique_ptr<DataSet> open_unlabelled(const std::vector<std::filesystem::path>& files,
                                         std::vector<std::string> class_names, const Listener& listener);

}  // namespace engine
