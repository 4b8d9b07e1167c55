// From an address in an emulated kernel to the line that it was compiled from, through binutils' addr2line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernels/counts.hpp"

namespace engine {

struct SourceLine {
  std::string file;  // ours are given from the top of the project, such as kernels/gemm/gemm.cu
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

// Code that was inlined from the emulator, the standard library or kernels/common belongs to the line that called it.
// An address with no debug information is left out. Throws Unavailable if addr2line cannot be run.
std::map<CodeAddress, SourceLine> find_source_lines(std::span<const CodeAddress> codes);

// The same for a file that another process has loaded, with line 0 for what is not known.
// A source file that lies beside it is given by its name alone.
std::vector<SourceLine> find_source_lines(const std::filesystem::path& file, std::span<const std::uintptr_t> offsets);

}  // namespace engine
