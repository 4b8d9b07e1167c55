#include "data/images/folders.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/images/names.hpp"
#include "data/images/picture.hpp"
#include "data/loaded_set.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;

struct ImageFile {
  fs::path path;
  std::int32_t label = 0;
};

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return equal_ignoring_case(text, name); });
}

// What file managers, archivers and notebooks leave behind.
bool is_clutter(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') ||
         is_one_of(name, {"Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir", "lost+found", "Icon\r"});
}

bool has_image_name(const fs::path& path) {
  return is_one_of(path.extension().native(), {".png", ".jpg", ".jpeg", ".jpe", ".jfif"});
}

// Sorted by name, and without the clutter.
std::vector<fs::directory_entry> list(const fs::path& folder) try {
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!is_clutter(entry.path())) entries.push_back(entry);
  }
  std::ranges::sort(entries, {}, [](const fs::directory_entry& entry) -> auto& { return entry.path().native(); });
  return entries;
} catch (const fs::filesystem_error& error) {
  throw BadInput(fmt::format("{}: cannot list it: {}.", folder.string(), error.code().message()));
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code broken_link;  // reported if it is ever opened
  return entry.is_directory(broken_link);
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : list(folder)) {
    if (is_folder(entry)) folders.push_back(entry.path());
  }
  return folders;
}

// Collects image files, and keeps count of the others.
struct Search {
  std::vector<ImageFile> found;
  std::vector<fs::path> others;

  void walk(const fs::path& folder, std::int32_t label, int depth = 0) {
    if (depth > kMaxFolderDepth) {
      throw BadInput(fmt::format("{}: it is past the limit of {} nested folders. Does a link lead in a circle?",
                                 folder.string(), kMaxFolderDepth));
    }
    for (const fs::directory_entry& entry : list(folder)) {
      if (is_folder(entry)) {
        walk(entry.path(), label, depth + 1);
      } else if (has_image_name(entry.path())) {
        found.push_back({entry.path(), label});
      } else {
        others.push_back(entry.path());
      }
      if (std::ssize(found) + std::ssize(others) > kMaxFolderImages) {
        throw BadInput(fmt::format("{}: it passes the limit of {} files.", folder.string(), kMaxFolderImages));
      }
    }
  }

  void report(const Listener& listener) const {
    if (others.empty()) return;
    listener.note(fmt::format("{} passed over: {}{}",
                              others.size() == 1 ? "1 file was" : fmt::format("{} files were", others.size()),
                              printable(others[0].native()), others.size() > 1 ? " and others" : ""));
  }
};

using Problems = std::vector<std::string>;

// All at once, or mending a data set would take a run for each.
void refuse_damaged(const Problems& problems) {
  if (problems.size() == 1) throw BadInput(problems[0]);
  if (problems.empty()) return;
  throw BadInput(
      fmt::format("{} images cannot be read. Replace or delete them.\n{}", problems.size(), fmt::join(problems, "\n")));
}

LabelledImages decode(const std::vector<ImageFile>& files, const Listener& listener, Problems& problems) {
  LabelledImages images{.pixels = std::vector<std::uint8_t>(files.size() * kImageBytes)};
  std::vector<const fs::path*> resized;
  for (const ImageFile& file : files) {
    listener.between_files();
    try {
      if (read_image_file(file.path, &images.pixels[images.labels.size() * kImageBytes])) resized.push_back(&file.path);
    } catch (const BadInput& problem) {
      problems.push_back(printable(problem.what()));
    }
    images.labels.push_back(file.label);
  }
  if (!resized.empty()) {
    listener.note(fmt::format("{} of {} images resized to {}x{}: {}{}", resized.size(), files.size(), kImageSide,
                              kImageSide, printable(resized[0]->native()), resized.size() > 1 ? " and others" : ""));
  }
  return images;
}

const char* folder_name(Split split) { return split == Split::kTrain ? "train" : "test"; }

// The first of its names that has classes in it: a competition's test/ has no labels, and its val/ does.
std::optional<fs::path> find_split(const fs::path& folder, Split split) {
  const std::vector<std::string_view> train_names{"train", "training"};
  const std::vector<std::string_view> test_names{"test", "testing", "val", "valid", "validation"};
  std::vector<fs::path> found;
  const std::vector<fs::path> folders = folders_in(folder);
  for (const std::string_view name : split == Split::kTrain ? train_names : test_names) {
    if (fs::is_directory(folder / name)) found.push_back(folder / name);
    std::ranges::copy_if(folders, std::back_inserter(found),
                         [&](const fs::path& each) { return equal_ignoring_case(each.filename().native(), name); });
  }
  for (const fs::path& each : found) {
    if (!folders_in(each).empty()) return each;
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::vector<std::string> names_of(const std::vector<fs::path>& paths) {
  std::vector<std::string> names(paths.size());
  std::ranges::transform(paths, names.begin(), [](const fs::path& path) { return path.filename(); });
  return names;
}

class ImageFolders final : public LoadedSet {
 public:
  // Evaluation needs no training images, and then the test folder names the classes.
  ImageFolders(fs::path folder, Listener listener) : folder_(std::move(folder)), listener_(std::move(listener)) {
    const fs::path source = split_folder(find_split(folder_, Split::kTrain) ? Split::kTrain : Split::kTest);
    classes_ = names_of(folders_in(source));
    // With one class, any net would score 100%.
    if (classes_.size() < 2 || std::ssize(classes_) > kMaxClasses) {
      throw BadInput(fmt::format("{}: it must hold a folder of images for each class, from 2 to {}, and it has {}.",
                                 source.string(), kMaxClasses, classes_.size()));
    }
    for (std::int32_t label = 0; label < std::ssize(classes_); ++label) {
      const std::wstring key = folded_name(classes_[label]);
      if (labels_.contains(key)) {
        listener_.note(fmt::format("Two classes in {} are called {}, but for case or the spelling of an accent",
                                   printable(source.native()), printable(classes_[label])));
      }
      labels_.emplace(key, label);
    }
    note_if_classes_lie_deeper(source);
  }

  bool reads(const fs::path& file) const {
    std::error_code missing;
    const auto is_it = [&](const ImageFile& image) { return fs::equivalent(image.path, file, missing); };
    return std::ranges::any_of(search(Split::kTrain).found, is_it) ||
           std::ranges::any_of(search(Split::kTest).found, is_it);
  }

  std::string name() const override { return kImagesName; }
  std::string description() const override {
    return fmt::format("Images of {} class{} in {}", classes_.size(), classes_.size() == 1 ? "" : "es",
                       folder_.string());
  }
  std::vector<std::string> class_names() const override {
    std::vector<std::string> names = classes_;
    for (std::string& name : names) name = printable(name);
    return names;
  }
  // Without decoding, so that a run that cannot fit is still refused at once.
  Index count(Split split) const override { return std::ssize(search(split).found); }

 private:
  // The folder that holds the classes' folders. It may be one level down, as in train/images/cat.
  fs::path split_folder(Split split) const {
    const std::optional<fs::path> found = find_split(folder_, split);
    if (!found) {
      throw BadInput(
          fmt::format("{}: it has no {} folder. Images go in train/CLASS/, and in test/CLASS/ or val/CLASS/.",
                      folder_.string(), folder_name(split)));
    }
    const std::optional<fs::path> inner = only_folder_in(*found);
    if (!inner || folders_in(*inner).empty()) return *found;
    const bool is_a_class = split == Split::kTest && labels_.contains(folded_name(inner->filename().native()));
    return is_a_class ? *found : *inner;
  }

  // As in train/part1/cat, train/part1/dog, train/part2/cat and so on. But train/cat/day and train/cat/night are sound.
  void note_if_classes_lie_deeper(const fs::path& source) const {
    const std::vector<std::string> inner = names_of(folders_in(source / classes_[0]));
    const auto has_the_same = [&](const std::string& name) { return names_of(folders_in(source / name)) == inner; };
    if (inner.size() < 2 || !std::ranges::all_of(classes_, has_the_same)) return;
    listener_.note(
        printable(fmt::format("The classes are {}, {} and so on, and not the folders within each, such as {}",
                              classes_[0], classes_[1], inner[0])));
  }

  std::int32_t label_of(const fs::path& class_folder) const {
    const std::string name = class_folder.filename();
    const auto [first, end] = labels_.equal_range(folded_name(name));
    for (auto match = first; match != end; ++match) {
      if (classes_[match->second] == name || std::distance(first, end) == 1) return match->second;
    }
    throw BadInput(fmt::format("{}: {} has no class of exactly this name.", class_folder.string(),
                               split_folder(Split::kTrain).string()));
  }

  const Search& search(Split split) const {
    if (searches_.contains(split)) return searches_.at(split);
    Search search;
    const fs::path folder = split_folder(split);
    if (!equal_ignoring_case(folder.native(), (folder_ / folder_name(split)).native())) {
      listener_.note(fmt::format("The {} images are those in {}", split == Split::kTrain ? "training" : "test",
                                 printable(folder.native())));
    }
    for (const fs::directory_entry& entry : list(folder)) {
      listener_.between_files();
      if (!is_folder(entry)) {
        search.others.push_back(entry.path());
        continue;
      }
      const std::size_t before = search.found.size();
      search.walk(entry.path(), label_of(entry.path()));
      if (search.found.size() == before && split == Split::kTrain) {
        throw BadInput(fmt::format("{}: this class has no PNG or JPEG files.", entry.path().string()));
      }
    }
    if (search.found.empty()) {
      throw BadInput(fmt::format("{}: it has no PNG or JPEG files in a class's folder.", folder.string()));
    }
    // By file name and not by class, so that numbered images keep their order and --no-shuffle still mixes classes.
    std::ranges::stable_sort(search.found, [](const ImageFile& left, const ImageFile& right) {
      return strverscmp(std::strrchr(left.path.c_str(), '/'), std::strrchr(right.path.c_str(), '/')) < 0;
    });
    return searches_[split] = std::move(search);
  }

  LabelledImages load(Split split) const override {
    search(split).report(listener_);
    Problems problems;
    LabelledImages images = decode(search(split).found, listener_, problems);
    const Split other = split == Split::kTrain ? Split::kTest : Split::kTrain;
    if (!problems.empty() && find_split(folder_, other)) decode(search(other).found, listener_, problems);
    refuse_damaged(problems);
    return images;
  }

  fs::path folder_;
  Listener listener_;
  std::vector<std::string> classes_;
  std::multimap<std::wstring, std::int32_t> labels_;  // by folded name
  mutable std::map<Split, Search> searches_;
};

class Unlabelled final : public LoadedSet {
 public:
  Unlabelled(const std::vector<fs::path>& paths, std::vector<std::string> class_names, Listener listener)
      : class_names_(std::move(class_names)), listener_(std::move(listener)) {
    for (const fs::path& path : paths) files_.push_back({path});
  }

  std::string name() const override { return kImagesName; }
  std::string description() const override { return "Image files"; }
  std::vector<std::string> class_names() const override { return class_names_; }

 private:
  LabelledImages load(Split /*split*/) const override {
    Problems problems;
    LabelledImages images = decode(files_, listener_, problems);
    refuse_damaged(problems);
    return images;
  }

  std::vector<ImageFile> files_;
  std::vector<std::string> class_names_;
  Listener listener_;
};

}  // namespace

std::optional<fs::path> only_folder_in(const fs::path& folder) {
  const std::vector<fs::path> folders = folders_in(folder);
  return folders.size() == 1 ? std::optional(folders[0]) : std::nullopt;
}

bool has_image_folders(const fs::path& folder) {
  return fs::is_directory(folder) && (find_split(folder, Split::kTrain) || find_split(folder, Split::kTest));
}

std::unique_ptr<DataSet> open_image_folders(const fs::path& folder, const Listener& listener) {
  return std::make_unique<ImageFolders>(folder, listener);
}

bool is_image_of(const DataSet& data, const fs::path& file) {
  const auto* folders = dynamic_cast<const ImageFolders*>(&data);
  return folders != nullptr && folders->reads(file);
}

std::vector<fs::path> expand_folders(const std::vector<fs::path>& paths, const Listener& listener) {
  Search search;
  for (const fs::path& path : paths) {
    const std::size_t before = search.found.size();
    std::error_code unreadable;  // reported when it is opened
    fs::is_directory(path, unreadable) ? search.walk(path, 0) : search.found.push_back({path});
    if (search.found.size() == before) throw BadInput(fmt::format("{}: it has no PNG or JPEG files.", path.string()));
  }
  search.report(listener);
  std::vector<fs::path> files(search.found.size());
  std::ranges::transform(search.found, files.begin(), &ImageFile::path);
  return files;
}

std::unique_ptr<DataSet> open_unlabelled(const std::vector<fs::path>& files, std::vector<std::string> class_names,
                                         const Listener& listener) {
  return std::make_unique<Unlabelled>(files, std::move(class_names), listener);
}

}  // namespace engine
