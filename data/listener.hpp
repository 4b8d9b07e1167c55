#pragma once

#include <functional>
#include <string>

namespace engine {

// How a slow reader keeps in touch with the program, since nothing in this folder prints.
struct Listener {
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::function<void()> between_files = [] {};  // it may throw, to stop the reading
};

}  // namespace engine
