#include "core/io/checkpoint_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>

#include <cerrno>
#include <set>

#include "core/error.hpp"
#include "core/io/input_file.hpp"
#include "core/io/output_file.hpp"

namespace engine {
namespace {

namespace fs = std::filesystem;

// True as well if there is no telling: opening the file then gives the reason.
bool may_exist(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable) || unreadable;
}

// ".last.safetensors" or ".best.safetensors"
std::string ending_of(const fs::path& path) { return path.stem().extension().string() + path.extension().string(); }

std::set<std::string> names_in(const fs::path& folder, const std::string& ending) {
  std::set<std::string> names;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, no_folder)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(ending) || name.ends_with(".pth")) names.insert(excerpt(name));
  }
  return names;
}

}  // namespace

CheckpointStore::CheckpointStore(fs::path folder, NetId net, const std::string& tag, KeptHandler on_kept)
    : folder_(std::move(folder)), net_(std::move(net)), stem_(net_.name), on_kept_(std::move(on_kept)) {
  if (net_.width > 0) stem_ += fmt::format("-w{}", net_.width);
  if (!tag.empty()) stem_ += "-" + tag;
  run_stem_ = stem_;
}

CheckpointStore::~CheckpointStore() {
  if (!claim_) return;
  const Descriptor lock = lock_folder();
  unlink(claim_path().c_str());
}

// Where the file system has no locks, runs may race, and each file is still whole.
Descriptor CheckpointStore::lock_folder() const {
  Descriptor lock(open(folder_.c_str(), O_RDONLY | O_CLOEXEC));
  flock(lock.get(), LOCK_EX);
  return lock;
}

void CheckpointStore::claim_name() {
  const Descriptor lock = lock_folder();
  for (int next = 2; !claim_; ++next) {
    // NFS locks only what is open for writing.
    Descriptor claim(open(claim_path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (flock(claim.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      run_stem_ = fmt::format("{}.run{}", stem_, next);
    } else {
      claim_.emplace(std::move(claim));
    }
  }
}

fs::path CheckpointStore::find(const fs::path& own, std::string_view flag, std::string_view verb) const {
  if (may_exist(own)) return own;
  if (may_exist(torch_path())) return torch_path();
  const std::set<std::string> names = names_in(folder_, ending_of(own));
  const std::string advice =
      names.empty() ? fmt::format("There are no checkpoints to {} here: train without {} first.", verb, flag)
                    : fmt::format("The folder holds {}. Give the net, --width and --data of one of those, or drop {}.",
                                  fmt::join(names, ", "), flag);
  throw BadInput(fmt::format("{}: {} does not exist, nor {}. {}", flag, own.string(), torch_path().string(), advice));
}

fs::path CheckpointStore::find_last() const { return find(last_path(), "--resume", "resume"); }
fs::path CheckpointStore::find_best() const { return find(best_path(), "--test_only", "test"); }
bool CheckpointStore::can_resume() const { return may_exist(last_path()) || may_exist(torch_path()); }

std::optional<double> CheckpointStore::best_accuracy() const try {
  if (!fs::exists(best_path())) return std::nullopt;
  return CheckpointReader(best_path(), net_).record().test_accuracy;
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{}\nA best checkpoint is never replaced unread. Move it or delete it.", error.what()));
}

void CheckpointStore::prepare(Index bytes) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) {
    throw BadInput(fmt::format("cannot create the checkpoint folder {}: {}. Run from a folder that you can write to.",
                               folder_.string(), error.message()));
  }
  claim_name();
  require_writable(last_path(), "checkpoint", bytes);
  require_writable(best_path(), "checkpoint");
  best_accuracy();
}

// It copies, so that `path` never stops holding a checkpoint.
void CheckpointStore::keep_if_longer(const fs::path& path, const RunRecord& replacement) const {
  if (!fs::is_regular_file(path)) return;
  std::string label;
  try {
    const RunRecord old = CheckpointReader(path, net_).record();
    if (std::pair(old.epochs, old.part.images) <= std::pair(replacement.epochs, replacement.part.images)) return;
    label = fmt::format("epoch{}-step{}", old.epochs, old.steps);
  } catch (const BadInput&) {
    label = "unreadable";  // a later engine may read it
  }
  const fs::path copy = folder_ / fmt::format("{}.{}{}", stem_, label, ending_of(path));
  const InputFile file(path);
  const std::vector<char> bytes = file.read<char>(0, file.size());
  write_atomically(copy, {{bytes.data(), bytes.size()}});
  if (on_kept_) on_kept_(copy);
}

bool CheckpointStore::offer_best(const RunRecord& record, const StateDict& weights) const {
  const Descriptor lock = lock_folder();  // or another run might save a better net between the comparison and the write
  if (record.test_accuracy <= best_accuracy().value_or(-1)) return false;
  keep_if_longer(best_path(), record);
  save_checkpoint(best_path(), net_, record, weights);
  return true;
}

void CheckpointStore::save_last(const RunRecord& record, StateDict weights, const StateDict& velocities) const {
  keep_if_longer(last_path(), record);
  save_checkpoint(last_path(), net_, record, std::move(weights), velocities);
}

bool CheckpointStore::holds_an_epoch() const try {
  if (!may_exist(last_path())) return may_exist(torch_path());
  return CheckpointReader(last_path(), net_).record().epochs > 0;
} catch (const BadInput&) {
  return false;  // save_last keeps a copy
}

fs::path CheckpointStore::save_stopped(const RunRecord& record, StateDict weights, const StateDict& velocities) const {
  if (record.epochs == 0 && holds_an_epoch()) {
    save_checkpoint(stopped_path(), net_, record, std::move(weights), velocities);
    return stopped_path();
  }
  save_last(record, std::move(weights), velocities);
  return last_path();
}

}  // namespace engine
