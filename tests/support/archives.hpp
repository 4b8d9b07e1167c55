// Writes tar and gzip files, including ones that no archiver would.
#pragma once

#include <string>

#include "tests/support/pickles.hpp"

namespace engine::test {

// `type` is '0' for a file and '2' for a link.
std::string tar_header(const std::string& path, Index bytes, char type = '0');
std::string tar(const pickled::Files& files);
std::string gzip(const std::string& bytes);

// Either release by its paths, with the images that write_cifar gives.
pickled::Files binary_release(Index per_file, Index test);
pickled::Files python_release(Index per_file, Index test, pickled::ArrayForm form = pickled::ArrayForm::kReconstruct);

}  // namespace engine::test
