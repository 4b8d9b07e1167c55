// Runs the real program, in a folder of its own.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/io/descriptor.hpp"
#include "tests/support/files.hpp"

namespace engine::test {

struct Outcome {
  int code = -1;  // minus the signal's number, if one killed the program
  std::string out;
  std::string errors;
};

class Process {
 public:
  // Standard output is a pipe, or a terminal if `columns` is given. The shell splits `arguments`.
  // `launcher` comes before the program, as mpirun does.
  Process(const TempFolder& folder, const std::string& arguments, int columns = 0, const std::string& launcher = "");
  ~Process();

  void wait_for_output(const std::string& text);
  void close_output() { output_.reset(); }
  void send(int signal) const;
  pid_t id() const { return id_; }
  Outcome finish();

 private:
  bool read_more();

  TempFolder scratch_;
  std::optional<Descriptor> output_;
  std::string out_;
  pid_t id_ = 0;
};

// A folder that holds "tiny", a CIFAR-10 release of 25 training images and 7 test images.
struct Workplace {
  static constexpr const char* kTrain = "train --net naive --device cpu --data tiny ";
  static constexpr const char* kLast = "checkpoint/NaiveNet-w6.last.safetensors";
  static constexpr const char* kBest = "checkpoint/NaiveNet-w6.best.safetensors";

  TempFolder folder;

  Workplace() { write_cifar(folder, "tiny", 5, 7); }

  // These two require success, and return standard output.
  std::string run(const std::string& arguments) const;
  std::string train(const std::string& flags) const { return run(kTrain + flags); }

  void check_fails(const std::string& arguments, int code, const std::string& message) const;

  std::string read(const std::string& name) const { return read_file(folder.path() / name); }
  bool exists(const std::string& name) const { return std::filesystem::exists(folder.path() / name); }
  bool same(const std::string& first, const std::string& second) const { return read(first) == read(second); }

  // A value in run.json, by its JSON pointer, such as "/epochs/0/test_loss". `text` gives it as JSON.
  double number(const std::string& pointer) const { return std::stod(text(pointer)); }
  std::string text(const std::string& pointer) const;
};

}  // namespace engine::test
