// Takes the place of codec.cpp, in a build that lacks stb.
#include "core/error.hpp"
#include "data/images/picture.hpp"

namespace engine {
namespace {

constexpr const char* kReason =
    "this program was built without stb, which reads and writes PNG and JPEG. Put stb_image.h and stb_image_write.h "
    "where CMake finds them, and build it again.";

}  // namespace

Picture decode_picture(std::string_view /*bytes*/) { throw Unavailable(kReason); }

std::string encode_png(const Picture& /*picture*/) { throw Unavailable(kReason); }

}  // namespace engine
