#include "tools/cli/old_flags.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "core/error.hpp"
#include "nets/nets.hpp"
#include "tools/cli/values.hpp"

namespace engine::cli {
namespace {

// What a value stands for, so that two ways to write it compare equal.
using Meaning = std::function<std::string(const std::string& value)>;

// Makes `old` set what `name` does. Both may be given, if they agree. A switch stands for `switch_value`.
void add_synonym(std::vector<Flag>& flags, Flag old, const std::string& name, const Meaning& meaning,
                 const std::string& switch_value = "") {
  Flag& own = *std::ranges::find(flags, name, &Flag::name);
  const auto earlier = std::make_shared<std::optional<std::string>>();
  own.set = [earlier, set = own.set](const std::string& value) {
    set(value);
    *earlier = value;
  };
  // The parser calls the flags in the order of the list, and so this one second.
  old.set = [=, set = own.set](const std::string& given) {
    const std::optional<std::string> other = std::exchange(*earlier, std::nullopt);
    const std::string value = switch_value.empty() ? given : switch_value;
    set(value);
    if (other && meaning(*other) != meaning(value)) {
      throw BadInput(fmt::format("it disagrees with {} {}. Drop one.", name, *other));
    }
  };
  flags.push_back(std::move(old));
}

}  // namespace

void add_old_flags(std::vector<Flag>& flags) {
  add_synonym(flags, {.name = "NET", .value_name = "NAME", .help = "The same as --net", .is_optional = true}, "--net",
              [](const std::string& name) { return std::string(find_net(name).name); });
  add_synonym(
      flags, {"--cpu", "", "The same as --device cpu"}, "--device", [](const std::string& name) { return name; },
      "cpu");
  add_synonym(flags, {"--ecount", "N", "The same as --epochs"}, "--epochs",
              [](const std::string& count) { return std::to_string(parse_count(count, 0)); });
  add_synonym(flags, {"--data_root", "DIR", "The same as --data"}, "--data", [](const std::string& path) {
    return (std::filesystem::absolute(path) / "").lexically_normal().string();
  });
  // Python's argparse took any start of a name that fitted only one of these.
  for (const char* name :
       {"--cpu", "--data_root", "--ecount", "--lr", "--print_net", "-r,--resume", "--test_only", "--width"}) {
    std::ranges::find(flags, name, &Flag::name)->abbreviates = true;
  }
}

}  // namespace engine::cli
