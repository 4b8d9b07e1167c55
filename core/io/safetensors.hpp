// The safetensors format: an 8-byte length, a JSON header of that length, and then the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/io/input_file.hpp"
#include "core/io/state_dict.hpp"
#include "core/text.hpp"

namespace engine {

using Metadata = std::map<std::string, std::string>;

// Far above what any net needs.
constexpr Index kMaxHeaderBytes = Index{4} << 20;

// Of epochs, steps and batches. It leaves room to go on counting.
constexpr Index kMaxCount = Index{1} << 60;

struct TensorEntry {
  std::string dtype;
  std::vector<Index> shape;
  Index begin = 0;  // in bytes, from the end of the header
  Index end = 0;
};

// Opening a file checks its whole header against its real size, and reads no tensor. Throws BadInput.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  const InputFile& file() const { return file_; }
  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string, TensorEntry>& entries() const { return entries_; }

  // The tensor must be F32, F64, F16 or BF16, or else an I64 scalar, which becomes a count.
  HostTensor read(const std::string& name) const;

 private:
  InputFile file_;
  Index data_offset_ = 0;
  Metadata metadata_;
  std::map<std::string, TensorEntry> entries_;
};

void write_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata);

}  // namespace engine
