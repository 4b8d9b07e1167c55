// A phone stores a photograph as its sensor saw it, and notes in Exif which way is up.
#include "core/io/byte_reader.hpp"
#include "data/images/picture.hpp"

namespace engine {
namespace {

std::uint32_t read_number(ByteReader& input, int bytes, bool big_endian = true) {
  std::uint32_t value = 0;
  for (int place = 0; place < bytes; ++place) {
    value |= std::uint32_t{input.read<std::uint8_t>()} << 8 * (big_endian ? bytes - 1 - place : place);
  }
  return value;
}

// A byte order, the number 42, and where the fields are. A field is a tag, a type, a count and a value.
int orientation_in_tiff(std::string_view tiff) {
  constexpr std::uint32_t kOrientationTag = 0x0112;
  const bool big_endian = tiff.starts_with("MM");
  ByteReader header(tiff, 4);
  ByteReader fields(tiff, read_number(header, 4, big_endian));
  for (std::uint32_t left = read_number(fields, 2, big_endian); left > 0; --left) {
    ByteReader field(fields.take(12));
    if (read_number(field, 2, big_endian) != kOrientationTag) continue;
    field.take(6);
    const std::uint32_t value = read_number(field, 2, big_endian);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace

int exif_orientation(std::string_view jpeg) try {
  constexpr std::uint32_t kStartOfImage = 0xFFD8;
  constexpr std::uint32_t kStartOfPixels = 0xFFDA;
  constexpr std::string_view kExif("Exif\0\0", 6);
  ByteReader input(jpeg);
  if (read_number(input, 2) != kStartOfImage) return 1;
  while (read_number(input, 2) != kStartOfPixels) {
    const std::string_view segment = input.take(read_number(input, 2) - 2);  // the length counts itself
    if (segment.starts_with(kExif)) return orientation_in_tiff(segment.substr(kExif.size()));
  }
  return 1;
} catch (const BadInput&) {
  return 1;  // as in a viewer, broken notes do not spoil the picture
}

}  // namespace engine
