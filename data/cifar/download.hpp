// Fetching CIFAR-10. Whatever happens, its folder appears whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/tensor_type.hpp"
#include "data/listener.hpp"

namespace engine::cifar {

struct Download {
  std::filesystem::path folder;
  std::string url = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz";
  std::string sha256;  // in lower case. Empty accepts either official archive

  // `total` is 0 if the server does not say. It may throw, to stop the download.
  std::function<void(Index bytes, Index total)> progress = [](Index, Index) {};
  Listener listener;
};

struct Downloaded {
  std::filesystem::path folder;  // of the batch files
  Index fetched_bytes = 0;       // by this call
  std::string sha256;            // empty if the release was there already
};

// Continues from what an earlier attempt left. Throws BadInput if the archive or the folder is wrong, and
// std::runtime_error if the transfer fails.
Downloaded download(const Download& request);

}  // namespace engine::cifar
