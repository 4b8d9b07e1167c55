#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine {

// " Did you mean ResNet18?", to follow the sentence that refuses `typed`. It is empty if no name is near.
std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& names);

}  // namespace engine
