#include "tools/cli/data_choice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>

#include "data/cifar/format.hpp"
#include "data/images/folders.hpp"
#include "data/images/names.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/progress_bar.hpp"
#include "tools/cli/signals.hpp"

namespace engine::cli {
namespace {

using Clock = std::chrono::steady_clock;

// A job in the background would be suspended if it asked.
bool can_ask() { return isatty(STDOUT_FILENO) == 1 && tcgetpgrp(STDIN_FILENO) == getpgrp(); }

// It waits in poll(), which a signal ends. A read() would be restarted.
std::string read_answer(int input) {
  std::string answer;
  for (pollfd waiting{input, POLLIN}; true;) {
    throw_if_stopped();
    if (poll(&waiting, 1, 200) <= 0) continue;
    char letter = 0;
    if (read(input, &letter, 1) != 1 || letter == '\n') return answer;
    if (std::isspace(static_cast<unsigned char>(letter)) == 0) answer += letter;
  }
}

// On a terminal, one line that is redrawn. In a log, a line now and then.
class DownloadLine {
 public:
  ~DownloadLine() { clear(); }

  void show(Index bytes, Index total) {
    throw_if_stopped();
    if (Clock::now() < next_ || bytes == 0) return;
    next_ = Clock::now() + std::chrono::milliseconds(on_terminal_ ? 200 : 10000);
    std::string text = "        " + format_bytes(bytes);
    if (total > 0) text += fmt::format(" of {} ({}%)", format_bytes(total), 100 * bytes / total);
    clear();
    write_out(on_terminal_ ? text : text + '\n');
  }

  void clear() const {
    if (on_terminal_) write_out("\r\033[K");
  }

 private:
  bool on_terminal_ = is_terminal();
  Clock::time_point next_;
};

}  // namespace

Listener console_listener() {
  return {.note = [](const std::string& text) { say("Note    {}", text); }, .between_files = throw_if_stopped};
}

std::unique_ptr<DataSet> open_data(const std::optional<std::string>& choice) {
  return open_data_set(choice, kDefaultDataFolder, console_listener());
}

std::unique_ptr<DataSet> open_or_offer_data(const std::optional<std::string>& choice) {
  const std::filesystem::path folder = choice.value_or(kDefaultDataFolder);
  std::error_code unreadable;  // which opening it reports
  if (choice != kBuiltinName && can_ask() && !is_regular_file(folder, unreadable)) {
    if (auto found = find_data_set(folder, console_listener())) return found;
    offer_download({.folder = folder}, STDIN_FILENO);
  }
  return open_data(choice);
}

bool offer_download(const cifar::Download& request, int input) {
  write_out(fmt::format("There is no data in {}. Download CIFAR-10 ({}) from {}? [y/N] ", request.folder.string(),
                        format_bytes(cifar::kBinary.archive_bytes), request.url));
  const std::string answer = read_answer(input);
  const bool accepted = equal_ignoring_case(answer, "y") || equal_ignoring_case(answer, "yes");
  if (accepted) download_with_progress(request);
  return accepted;
}

cifar::Downloaded download_with_progress(cifar::Download request) {
  cifar::Downloaded result;
  {
    DownloadLine line;
    request.progress = [&](Index bytes, Index total) { line.show(bytes, total); };
    request.listener.note = [&](const std::string& text) {
      line.clear();
      say("{}", printable(text));
    };
    result = cifar::download(request);
  }
  if (result.sha256.empty()) {
    say("CIFAR-10 is already in {}", result.folder.string());
  } else {
    say("Verified SHA-256 {}\nCIFAR-10 is now in {}", result.sha256, result.folder.string());
  }
  return result;
}

NetId with_classes(NetId net, const DataSet& data) {
  if (data.class_names() != cifar::usual_class_names()) net.class_names = data.class_names();
  return net;
}

std::string checkpoint_tag(const DataSet& data) {
  if (data.name() == kBuiltinName) return kBuiltinName;
  const std::vector<std::string> names = data.class_names();
  if (data.name() != kImagesName || names == cifar::usual_class_names()) return "";
  std::uint32_t hash = 2166136261;  // FNV-1a, which unlike std::hash will never change
  for (const unsigned char letter : fmt::to_string(fmt::join(names, "/"))) hash = (hash ^ letter) * 16777619;
  return fmt::format("images-{:08x}", hash);
}

std::vector<std::string> saved_classes(const std::filesystem::path& weights) {
  const std::optional<NetId> saved = saved_net(weights);
  if (!saved) return {};
  return saved->class_names.empty() ? cifar::usual_class_names() : saved->class_names;
}

void note_other_classes(const std::filesystem::path& weights, const DataSet& data) {
  const std::vector<std::string> saved = saved_classes(weights);
  const std::vector<std::string> names = data.class_names();
  const auto [theirs, ours] = std::ranges::mismatch(saved, names, {}, folded_name, folded_name);
  if (theirs == saved.end() || ours == names.end()) return;
  say("Note    These weights were trained on other classes: their {} is scored as {}", *theirs, *ours);
}

}  // namespace engine::cli
