// Names that look the same to their owner. macOS writes an accent as a mark after its letter (Unicode's NFD), where
// other systems use one character for both (NFC), and it ignores the case of letters too.
#pragma once

#include <string>
#include <string_view>

namespace engine {

// Equal for UTF-8 names that differ only in those two ways, in Latin, Greek, Cyrillic, Japanese or Korean script.
std::wstring folded_name(std::string_view name);

}  // namespace engine
