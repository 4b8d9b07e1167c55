// Parts of image files, made byte by byte.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>

namespace engine::test {

// What follows a JPEG's first two bytes when a camera has noted its orientation, after one other field.
inline std::string exif_segment(int orientation, bool big_endian) {
  const auto number = [&](int value, int bytes) {
    std::string text(bytes, '\0');
    for (int place = 0; place < bytes; ++place) {
      text[big_endian ? bytes - 1 - place : place] = static_cast<char>(value >> 8 * place);
    }
    return text;
  };
  const auto field = [&](int tag, int value) {
    return number(tag, 2) + number(3, 2) + number(1, 4) + number(value, 2) + number(0, 2);
  };
  const std::string body = std::string("Exif\0\0", 6) + (big_endian ? "MM" : "II") + number(42, 2) + number(8, 4) +
                           number(2, 2) + field(0x0100, 5) + field(0x0112, orientation) + number(0, 4);
  return std::string{'\xFF', '\xE1', '\0', static_cast<char>(body.size() + 2)} + body;
}

inline std::string png_number(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

inline std::string png_chunk(const std::string& type_and_data) {
  return png_number(type_and_data.size() - 4) + type_and_data +
         png_number(crc32_z(0, reinterpret_cast<const Bytef*>(type_and_data.data()), type_and_data.size()));
}

// A PNG with sound checksums and no pixels.
inline std::string png_claiming(std::uint32_t width, std::uint32_t height) {
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR" + png_number(width) + png_number(height) + std::string{8, 2, 0, 0, 0}) +
         png_chunk("IEND");
}

// With the orientation just after its header, or else just before its end and marked as in a JPEG.
inline std::string with_exif_chunk(std::string png, int orientation, bool comes_last) {
  const std::string exif = exif_segment(orientation, comes_last).substr(comes_last ? 4 : 10);
  return png.insert(comes_last ? png.size() - 12 : 33, png_chunk("eXIf" + exif));
}

}  // namespace engine::test
