#include "tests/support/pickles.hpp"

#include <algorithm>
#include <numeric>

namespace engine::test::pickled {
namespace {

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return bytes_of(std::vector{value}).substr(0, bytes);
}

std::string joined(const Values& items) { return std::accumulate(items.begin(), items.end(), std::string()); }

std::string sizes(const std::vector<Index>& values) {
  Values items;
  for (const Index value : values) items.push_back(integer(value));
  return tuple(items);
}

}  // namespace

std::string integer(Index value) {
  return value >= 0 && value < 256 ? "K" + little_endian(value, 1) : "\x8a\x08" + little_endian(value, 8);
}

std::string real(double value) {
  std::string bytes = bytes_of(std::vector{value});
  std::ranges::reverse(bytes);
  return "G" + bytes;
}

std::string text(const std::string& value) { return "T" + little_endian(value.size(), 4) + value; }
std::string tuple(const Values& items) { return "(" + joined(items) + "t"; }
std::string list(const Values& items) { return "](" + joined(items) + "e"; }
std::string dict(const Values& keys_and_values) { return "}(" + joined(keys_and_values) + "u"; }
std::string global(const std::string& module, const std::string& name) { return "c" + module + "\n" + name + "\n"; }
std::string call(const std::string& constructor, const Values& arguments) {
  return constructor + tuple(arguments) + "R";
}
std::string whole(const std::string& value) { return "\x80\x02" + value + "."; }

std::string tensor(const View& view) {
  const std::string storage =
      tuple({text("storage"), global("torch", view.type), text(view.key), text(view.device), integer(0)}) + "Q";
  return call(global("torch._utils", "_rebuild_tensor_v2"),
              {storage, integer(view.offset), sizes(view.shape), sizes(view.strides), "\x89",
               call(global("collections", "OrderedDict"), {})});
}

std::string zip(const Files& entries) {
  std::string bytes;
  std::string directory;
  for (const auto& [name, contents] : entries) {
    const std::string size = little_endian(contents.size(), 4);
    const std::string common =
        joined({std::string(14, '\0'), size, size, little_endian(name.size(), 2), little_endian(0, 2)});
    directory += joined({"PK\1\2\3\3", common, std::string(10, '\0'), little_endian(bytes.size(), 4), name});
    bytes += joined({"PK\3\4", common, name, contents});
  }
  const std::string count = little_endian(entries.size(), 2);
  return joined({bytes, directory, "PK\5\6", little_endian(0, 4), count, count, little_endian(directory.size(), 4),
                 little_endian(bytes.size(), 4), little_endian(0, 2)});
}

std::string torch_zip(const std::string& value, const Files& storages) {
  Files entries{{"archive/data.pkl", whole(value)}, {"archive/byteorder", "little"}};
  for (const auto& [key, bytes] : storages) entries["archive/data/" + key] = bytes;
  return zip(entries);
}

std::string torch_legacy(const std::string& value, const Files& storages) {
  Values keys;
  std::string elements;
  for (const auto& [key, bytes] : storages) {
    keys.push_back(text(key));
    elements += little_endian(bytes.size() / sizeof(float), 8) + bytes;
  }
  return joined({whole("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"), whole(integer(1001)),
                 whole(dict({text("little_endian"), "\x88"})), whole(value), whole(list(keys)), elements});
}

std::string cifar_batch(const std::string& records, ArrayForm form) {
  constexpr Index kPixelBytes = 3072;
  std::string pixels;
  Values labels;
  for (std::size_t start = 0; start < records.size(); start += 1 + kPixelBytes) {
    labels.push_back(integer(records[start]));
    pixels += records.substr(start + 1, kPixelBytes);
  }
  const std::string type = call(global("numpy", "dtype"), {text("u1"), integer(0), integer(1)});
  const std::string shape = sizes({std::ssize(labels), kPixelBytes});
  const std::string array =
      form == ArrayForm::kFromBuffer
          ? call(global("numpy._core.numeric", "_frombuffer"), {text(pixels), type, shape, text("C")})
          : call(global("numpy.core.multiarray", "_reconstruct"), {global("numpy", "ndarray"), sizes({0}), text("b")}) +
                tuple({integer(1), shape, type, "\x89", text(pixels)}) + "b";
  return whole(dict({text("data"), array, text("labels"), list(labels)}));
}

}  // namespace engine::test::pickled
