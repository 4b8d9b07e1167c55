// A library that few runs need, or that some machines lack, is linked only by a thin module beside the program.
// So the program starts at once, and starts without it.
#pragma once

#include <string_view>

namespace engine {

// Loads libengine_NAME.so, for good, and returns the address of its `engine_module`.
// Throws Unavailable, with a message that names `library` and ends with `advice`.
void* load_module(std::string_view name, std::string_view library, std::string_view advice);

}  // namespace engine
