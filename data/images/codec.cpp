// PNG and JPEG, through stb. Only these two of its decoders are compiled.
#include <fmt/core.h>

#include <cstdlib>
#include <memory>

#include "core/error.hpp"
#include "core/io/stand_in.hpp"
#include "data/images/picture.hpp"

namespace {

// A small picture's data may still inflate without end, so stb gets no block larger than its picture could need.
thread_local std::size_t max_block_bytes = 0;

void* limited_realloc(void* block, std::size_t bytes) {
  return bytes <= max_block_bytes ? std::realloc(block, bytes) : nullptr;
}

}  // namespace

#define STBI_MALLOC(bytes) limited_realloc(nullptr, bytes)
#define STBI_REALLOC(block, bytes) limited_realloc(block, bytes)
#define STBI_FREE(block) std::free(block)
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>
#define STBI_WRITE_NO_STDIO
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>
#include <zlib.h>

#include "core/io/byte_reader.hpp"

namespace engine {
namespace {

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";
constexpr std::size_t kDecoderBytes = 1 << 20;  // for its own tables

[[noreturn]] void refuse_format(std::string_view bytes) {
  refuse_stand_in(bytes);
  if (bytes.empty()) throw BadInput("it is empty.");
  const auto holds = [&](std::string_view mark) { return bytes.substr(0, 16).find(mark) != std::string_view::npos; };
  const char* kind = holds("WEBP") ? "WebP" : holds("ftyp") ? "HEIC or AVIF" : holds("GIF8") ? "GIF" : nullptr;
  if (kind != nullptr) throw BadInput(fmt::format("it is a {} image. Convert it to PNG or JPEG.", kind));
  throw BadInput("it is neither a PNG nor a JPEG image.");
}

void require_within_limits(Index width, Index height) {
  if (std::max(width, height) <= kMaxPictureSide && width * height <= kMaxPicturePixels) return;
  throw BadInput(fmt::format("it claims {}x{} pixels, and the limits are {} in all and {} a side.", width, height,
                             kMaxPicturePixels, kMaxPictureSide));
}

// stb skips the checksums, and so would pass damaged pixels. A chunk is a length, a type, the data and a CRC.
void check_png_chunks(std::string_view bytes) {
  ByteReader input(bytes, kPngStart.size());
  const auto big_endian = [](ByteReader& from) { return Index{__builtin_bswap32(from.read<std::uint32_t>())}; };
  for (std::string_view chunk; !chunk.starts_with("IEND");) {
    chunk = input.take(4 + big_endian(input));
    const auto checksum = static_cast<Index>(crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()));
    const bool is_essential = (chunk[0] & 0x20) == 0;
    if (big_endian(input) != checksum && is_essential) throw BadInput("it is damaged: a part fails its checksum.");
    if (chunk.starts_with("IHDR")) {
      ByteReader header(chunk, 4);
      const Index width = big_endian(header);
      require_within_limits(width, big_endian(header));
    }
  }
}

}  // namespace

Picture decode_picture(std::string_view bytes) {
  const bool is_png = bytes.starts_with(kPngStart);
  if (!is_png && !bytes.starts_with("\xFF\xD8")) refuse_format(bytes);
  if (is_png) check_png_chunks(bytes);
  const auto damaged = [] {
    return BadInput(fmt::format("it is cut off, damaged or of a rare kind (the decoder says: {}).",
                                stbi_failure_reason() != nullptr ? stbi_failure_reason() : "nothing"));
  };
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  max_block_bytes = kDecoderBytes;
  if (stbi_info_from_memory(data, size, &width, &height, nullptr) == 0) throw damaged();
  require_within_limits(width, height);

  // Up to 8 bytes a pixel, in a buffer that grows by doubling.
  max_block_bytes = kDecoderBytes + 2 * bytes.size() + std::size_t{16} * (width + 32) * (height + 32);
  const std::unique_ptr<stbi_uc, void (*)(void*)> rgba(stbi_load_from_memory(data, size, &width, &height, nullptr, 4),
                                                       stbi_image_free);
  if (!rgba) throw damaged();
  Picture picture{width, height, std::vector<std::uint8_t>(Index{3} * width * height)};
  for (Index pixel = 0; pixel < picture.width * picture.height; ++pixel) {
    const stbi_uc* source = rgba.get() + 4 * pixel;
    for (int channel = 0; channel < 3; ++channel) picture.rgb[3 * pixel + channel] = source[3] > 0 ? source[channel] : 255;
  }
  return picture;
}

std::string encode_png(const Picture& picture) {
  std::string bytes;
  const auto append = [](void* to, void* piece, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(piece), count);
  };
  if (stbi_write_png_to_func(append, &bytes, static_cast<int>(picture.width), static_cast<int>(picture.height), 3,
                             picture.rgb.data(), 0) == 0) {
    throw std::bad_alloc();
  }
  return bytes;
}

}  // namespace engine
