#include "tests/support/program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pty.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

namespace engine::test {

Process::Process(const TempFolder& folder, const std::string& arguments, int columns, const std::string& launcher) {
  const std::string command = fmt::format("cd '{}' && TERM=xterm exec {} '{}' {} 2>'{}'", folder.path().string(),
                                          launcher, ENGINE_PROGRAM, arguments, (scratch_.path() / "errors").string());
  std::array<int, 2> ends{};
  const winsize size{.ws_row = 24, .ws_col = static_cast<unsigned short>(columns)};
  REQUIRE((columns > 0 ? openpty(&ends[0], &ends[1], nullptr, nullptr, &size) : pipe(ends.data())) == 0);
  output_.emplace(ends[0]);
  const Descriptor childs_end(ends[1]);

  id_ = fork();
  if (id_ == 0) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);  // so that it never asks whoever runs the tests
    dup2(ends[1], STDOUT_FILENO);
    for (const int end : ends) close(end);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  }
  REQUIRE(id_ > 0);
}

Process::~Process() {
  if (id_ <= 0) return;
  send(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::send(int signal) const { kill(id_, signal); }

bool Process::read_more() {
  std::array<char, 4096> bytes{};
  const ssize_t count = output_ ? read(output_->get(), bytes.data(), bytes.size()) : 0;
  if (count > 0) out_.append(bytes.data(), count);
  return count > 0;
}

void Process::wait_for_output(const std::string& text) {
  while (!contains(out_, text)) REQUIRE_MESSAGE(read_more(), "the program ended without printing ", text);
}

Outcome Process::finish() {
  while (read_more()) {
  }
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out_, read_file(scratch_.path() / "errors")};
}

std::string Workplace::run(const std::string& arguments) const {
  const Outcome outcome = Process(folder, arguments).finish();
  REQUIRE_MESSAGE(outcome.code == 0, arguments, ": ", outcome.errors);
  CHECK(outcome.errors == "");
  return outcome.out;
}

void Workplace::check_fails(const std::string& arguments, int code, const std::string& message) const {
  const Outcome outcome = Process(folder, arguments).finish();
  INFO(arguments, " gave: ", outcome.errors);
  CHECK(outcome.code == code);
  CHECK(contains(outcome.errors, message));
  CHECK_FALSE(contains(outcome.out, "Total time"));
}

std::string Workplace::text(const std::string& pointer) const {
  return nlohmann::json::parse(read("run.json")).at(nlohmann::json::json_pointer(pointer)).dump();
}

}  // namespace engine::test
