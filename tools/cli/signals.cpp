#include "tools/cli/signals.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace engine::cli {
namespace {

using Clock = std::chrono::steady_clock;

// timeout(1) sends its signal twice in quick succession, and means it once.
constexpr auto kEchoTime = std::chrono::milliseconds(200);

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();

void on_signal(int number) {
  if (int none = 0; first_signal.compare_exchange_strong(none, number)) {
    first_time = Clock::now();
  } else if (Clock::now() - kEchoTime > first_time.load()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void handle_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup ignores it on purpose
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

int stop_signal() { return first_signal; }

}  // namespace engine::cli
