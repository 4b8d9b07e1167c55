// Wording that messages share.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor_type.hpp"

namespace engine {

// "512 B", "3.1 MiB", "19.4 GiB".
std::string format_bytes(Index bytes);

// With a space for each control character, so that text from a file cannot steer a terminal.
std::string printable(std::string_view text);

// Text from a file, made fit for a message: short, and with no control characters.
std::string excerpt(std::string_view text);

bool equal_ignoring_case(std::string_view left, std::string_view right);

}  // namespace engine
