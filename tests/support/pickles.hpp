// Writes pickles, and the files that are made of them, for the tests and as the fuzzers' seeds. Each function but
// `whole` returns the instructions that push one value.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/tensor_type.hpp"

namespace engine::test::pickled {

using Values = std::vector<std::string>;
using Files = std::map<std::string, std::string>;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string integer(Index value);
std::string real(double value);
std::string text(const std::string& value);
std::string tuple(const Values& items);
std::string list(const Values& items);
std::string dict(const Values& keys_and_values);
std::string global(const std::string& module, const std::string& name);
std::string call(const std::string& constructor, const Values& arguments);
std::string whole(const std::string& value);

struct View {
  std::vector<Index> shape;
  std::vector<Index> strides;
  Index offset = 0;
  std::string key = "0";
  std::string type = "FloatStorage";
  std::string device = "cpu";
};

std::string tensor(const View& view);

// Whole files, in torch.save's two forms. The legacy one takes storages of floats only.
std::string torch_zip(const std::string& value, const Files& storages);
std::string torch_legacy(const std::string& value, const Files& storages);
// With no compression and no checksums.
std::string zip(const Files& entries);

// How NumPy pickles an array: as in the official files, or as in protocol 5.
enum class ArrayForm : std::uint8_t { kReconstruct, kFromBuffer };

// A batch file of CIFAR-10's Python release, from records of its binary one.
std::string cifar_batch(const std::string& records, ArrayForm form = ArrayForm::kReconstruct);

}  // namespace engine::test::pickled
