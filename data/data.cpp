#include "data/data.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include "core/error.hpp"
#include "data/builtin.hpp"
#include "data/cifar/cifar.hpp"
#include "data/images/folders.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<DataSet> open_archive(const fs::path& path, const Listener& listener) {
  return cifar::open_unpacked(cifar::read_archive(path), path, listener);
}

std::unique_ptr<DataSet> find_in_folder(const fs::path& place, const Listener& listener) {
  if (const auto folder = find_release(cifar::kBinary, place)) return cifar::open_binary(*folder, listener);
  if (const auto folder = find_release(cifar::kPython, place)) return cifar::open_python(*folder, listener);
  if (has_image_folders(place)) return open_image_folders(place, listener);
  for (const std::string_view name : {cifar::kBinary.archive, cifar::kPython.archive}) {
    if (cifar::is_present(place / name)) return open_archive(place / name, listener);
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<DataSet> find_data_set(const fs::path& place, const Listener& listener) try {
  if (!fs::is_directory(place)) return fs::exists(place) ? open_archive(place, listener) : nullptr;
  if (auto found = find_in_folder(place, listener)) return found;
  // Unpacking an archive often leaves a folder within a folder. A download that was killed leaves one too.
  const std::optional<fs::path> inner = only_folder_in(place);
  return inner && inner->filename() != cifar::kUnpackingFolder ? find_in_folder(*inner, listener) : nullptr;
} catch (const fs::filesystem_error& error) {
  throw BadInput(fmt::format("--data: cannot read {}: {}.", error.path1().string(), error.code().message()));
}

std::unique_ptr<DataSet> open_data_set(const std::optional<std::string>& choice, const fs::path& default_folder,
                                       const Listener& listener) {
  if (choice == kBuiltinName) return make_builtin_set();
  std::error_code unreadable;  // which find_data_set() reports
  if (!choice && fs::is_regular_file(default_folder, unreadable)) return make_builtin_set();
  if (auto found = find_data_set(choice ? fs::path(*choice) : default_folder, listener)) return found;
  if (!choice) return make_builtin_set();

  const char* problem = fs::is_directory(*choice)
                            ? "it holds neither a release of CIFAR-10, nor images in train/CLASS/ and test/CLASS/"
                            : "there is no such folder or archive";
  throw BadInput(fmt::format("--data {}: {}. Name an archive itself, use --data builtin, or get CIFAR-10 with\n  {}",
                             *choice, problem, kHowToGetCifar));
}

TestSet test_set_of(const DataSet& data) {
  TestSet set{.images = data.count(Split::kTest)};
  if (data.name() == kBuiltinName) return set;  // it never changes
  data.stream(Split::kTest, [&](const Chunk& chunk) {
    for (Index image = 0; image < std::ssize(chunk.labels); ++image) {
      // A sum, since their order does not change an accuracy.
      set.checksum += crc32(chunk.labels[image], &chunk.images[image * kImageBytes], kImageBytes);
    }
  });
  return set;
}

}  // namespace engine
