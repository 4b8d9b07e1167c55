#include "data/data.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "data/builtin.hpp"
#include "data/cifar/cifar.hpp"
#include "data/images/folders.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<DataSet> open_archive(const fs::path& path) {
  return cifar::open_unpacked(cifar::read_archive(path), path);
}

}  // namespace

std::unique_ptr<DataSet> find_data_set(const fs::path& place, const Listener& listener) try {
  if (!fs::is_directory(place)) return fs::exists(place) ? open_archive(place) : nullptr;
  if (const auto folder = find_release(cifar::kBinary, place)) return cifar::open_binary(*folder);
  if (const auto folder = find_release(cifar::kPython, place)) return cifar::open_python(*folder);
  if (has_image_folders(place)) return open_image_folders(place, listener);
  for (const std::string_view name : {cifar::kBinary.archive, cifar::kPython.archive}) {
    if (cifar::is_present(place / name)) return open_archive(place / name);
  }
  return nullptr;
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

}  // namespace engine
