// What surrounds the pixels in a PNG or JPEG file. We read it ourselves, since the decoder passes over much of it.
#pragma once

#include <string_view>

#include "core/tensor_type.hpp"

namespace engine {

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegStart = "\xFF\xD8";

// A phone's largest photographs have about 108 million pixels.
constexpr Index kMaxPicturePixels = 128'000'000;
constexpr Index kMaxPictureSide = 65535;

// These two throw BadInput.
void require_within_limits(Index width, Index height);
// Refuses a file that is neither a PNG nor a JPEG, or is cut off, or fails a checksum.
void require_whole_picture(std::string_view bytes);

// How the camera was held, as Exif's number from 1 to 8. It is 1, upright, if the file does not say.
int exif_orientation(std::string_view bytes);

}  // namespace engine
