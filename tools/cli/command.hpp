// A command as plain data. Only program.cpp knows the library that parses the command line.
#pragma once

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace engine::cli {

struct Flag {
  std::string name;        // or several, as in "-r,--resume". With no "--", it is a positional argument
  std::string value_name;  // empty for a switch
  std::string help;
  // Throws BadInput, saying what the value must be. The caller adds the flag's name.
  std::function<void(const std::string& value)> set;
  bool repeats = false;      // `set` gets each value, where otherwise the last one wins
  bool is_optional = false;  // of a positional argument; the others always are
  bool abbreviates = false;  // any start of its name will do, if it fits no other flag that abbreviates
};

// For a command that takes only some of a group of flags.
inline Flag find_flag(const std::vector<Flag>& flags, const std::string& name) {
  const auto found = std::ranges::find(flags, name, &Flag::name);
  if (found == flags.end()) throw std::logic_error("there is no flag " + name);
  return *found;
}

struct Command {
  std::string name;
  std::string help;
  std::vector<Flag> flags;
  std::function<void()> run;
  bool is_internal = false;          // another command runs it, and --help leaves it out
  std::vector<Command> subcommands;  // as in `lab new`. A command that has them has no `run`
};

Command train_command();
Command eval_command();
Command predict_command();
Command data_command();
Command nets_command();
Command plan_command();
Command sweep_command();
Command measure_command();
Command report_command();
Command probe_command();
Command bench_command();
Command profile_command();
Command profile_step_command();
Command lab_command();
Command check_command();
Command lab_worker_command();

}  // namespace engine::cli
