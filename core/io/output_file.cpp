#include "core/io/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <cerrno>
#include <deque>
#include <optional>
#include <random>
#include <system_error>

#include "core/error.hpp"
#include "core/io/descriptor.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_all(int descriptor, const std::vector<std::string_view>& pieces) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = write(descriptor, rest.data(), rest.size());
      check(count >= 0);
      rest.remove_prefix(count);
    }
  }
}

struct Destination {
  fs::path path;
  std::optional<int> open_descriptor;  // for /dev/stdout and /dev/fd/N, whose position the process must share

  bool is_replaceable() const { return !fs::exists(path) || fs::is_regular_file(path); }
};

Destination follow_links(const fs::path& start) {
  constexpr int kMaxLinks = 40;  // as in Linux
  fs::path path = fs::absolute(start);
  for (int links = 0; fs::is_symlink(path); ++links) {
    if (links == kMaxLinks) throw std::system_error(ELOOP, std::generic_category());
    std::error_code no_proc;
    if (fs::equivalent(path.parent_path(), "/proc/self/fd", no_proc)) return {path, std::stoi(path.filename())};
    path = path.parent_path() / fs::read_symlink(path);
  }
  return {path};
}

constexpr std::string_view kTemporaryStart = ".engine-";
constexpr std::string_view kTemporaryEnd = ".tmp";

// A new file beside the destination, since rename() is atomic only within one file system. Its writer holds a lock on
// it, and so one that is not locked has been abandoned.
class Temporary {
 public:
  explicit Temporary(const fs::path& destination) : descriptor_(create_in(destination.parent_path())) {}
  ~Temporary() { unlink(path_.c_str()); }

  void reserve(std::int64_t bytes) const {
    errno = posix_fallocate(descriptor_.get(), 0, bytes);
    check(errno == 0);
  }

  void replace(const fs::path& destination, const std::vector<std::string_view>& pieces) const {
    if (fs::exists(destination)) fs::permissions(path_, fs::status(destination).permissions());
    write_all(descriptor_.get(), pieces);
    check(fsync(descriptor_.get()) == 0);  // or a power cut could keep the new name and lose the contents
    fs::rename(path_, destination);
  }

 private:
  Descriptor create_in(const fs::path& folder) {
    while (true) {
      path_ = folder / fmt::format("{}{}-{:08x}{}", kTemporaryStart, getpid(), std::random_device()(), kTemporaryEnd);
      Descriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      check(file.get() >= 0);
      flock(file.get(), LOCK_EX);
      if (fs::exists(path_)) return file;  // else another run took it for abandoned, just before it was locked
    }
  }

  fs::path path_;
  Descriptor descriptor_;
};

void remove_abandoned(const fs::path& folder) {
  std::error_code unlisted;  // a folder may be writable and not readable
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unlisted)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kTemporaryStart) || !name.ends_with(kTemporaryEnd)) continue;
    const Descriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

}  // namespace

void write_atomically(const fs::path& path, const std::vector<std::string_view>& pieces) try {
  const Destination destination = follow_links(path);
  if (destination.open_descriptor) {
    write_all(*destination.open_descriptor, pieces);
  } else if (destination.is_replaceable()) {
    Temporary(destination.path).replace(destination.path, pieces);
  } else {
    const Descriptor device(open(destination.path.c_str(), O_WRONLY | O_CLOEXEC));
    check(device.get() >= 0);
    write_all(device.get(), pieces);
  }
} catch (const std::system_error& error) {
  throw WriteFailed(fmt::format("cannot write {}: {}.", path.string(), error.code().message()));
}

void write_each(std::initializer_list<std::function<void()>> writers) {
  std::string failures;
  for (const auto& writer : writers) {
    try {
      writer();
    } catch (const WriteFailed& failure) {
      failures += fmt::format("{}{}", failures.empty() ? "" : "\n", failure.what());
    }
  }
  if (!failures.empty()) throw WriteFailed(failures);
}

void require_writable(const fs::path& path, std::string_view purpose, const std::vector<std::int64_t>& sizes) try {
  const Destination destination = follow_links(path);
  if (destination.open_descriptor) {
    check(write(*destination.open_descriptor, "", 0) == 0);
    return;
  }
  if (fs::is_directory(destination.path)) throw std::system_error(EISDIR, std::generic_category());
  if (fs::exists(destination.path)) check(access(destination.path.c_str(), W_OK) == 0);
  if (destination.is_replaceable()) {
    remove_abandoned(destination.path.parent_path());
    std::deque<Temporary> trials;
    for (const std::int64_t bytes : sizes) trials.emplace_back(destination.path).reserve(bytes);
  } else if (!fs::is_fifo(destination.path)) {  // whose reader would take a trial for the whole
    const Descriptor device(open(destination.path.c_str(), O_WRONLY | O_CLOEXEC));
    check(device.get() >= 0 && write(device.get(), "", 0) == 0);
  }
} catch (const std::system_error& error) {
  throw BadInput(fmt::format("{}: cannot write {}: {}.", purpose, path.string(), error.code().message()));
}

bool would_replace(const fs::path& path) try {
  const Destination destination = follow_links(path);
  return !destination.open_descriptor && fs::is_regular_file(destination.path);
} catch (const std::system_error&) {
  return false;  // nor could it write there
}

void require_distinct(const fs::path& output, std::string_view purpose, const fs::path& other,
                      std::string_view other_purpose) try {
  const Destination destination = follow_links(output);
  if (destination.open_descriptor || !destination.is_replaceable()) return;
  if (fs::weakly_canonical(destination.path) != fs::weakly_canonical(follow_links(other).path)) return;
  throw BadInput(
      fmt::format("{} {}: that would overwrite {}. Choose another name.", purpose, output.string(), other_purpose));
} catch (const std::system_error&) {
  return;  // reading or writing that path gives the reason
}

}  // namespace engine
