// The two 16-bit formats, bit by bit. A GPU converts with one instruction; the emulator and the checks use these.
//
//          exponent   mantissa   largest
//   fp16   5 bits     10 bits    65,504
//   bf16   8 bits     7 bits     3e38, as a float: it is a float's upper half
//
// Encoding rounds to the nearest, with ties to even. What is too large becomes infinity, and NaN stays NaN.
#pragma once

#include <bit>
#include <cstdint>

namespace engine {

// Drops the low `count` bits. A carry out of the mantissa raises the exponent, as it should.
constexpr std::uint32_t round_off_bits(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

constexpr float decode_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

constexpr std::uint16_t encode_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return is_nan ? 0x7fff : round_off_bits(bits, 16);
}

// Neither direction computes with a subnormal float, because the CPU device has its threads flush those to zero.
constexpr float decode_fp16(std::uint16_t bits) {
  const std::uint32_t exponent = bits >> 10 & 0x1f;
  const std::uint32_t mantissa = bits & 0x3ff;
  const float magnitude =
      exponent == 0 ? static_cast<float>(mantissa) * 0x1p-24F
                    : std::bit_cast<float>((exponent == 0x1f ? 0xff : exponent + 127 - 15) << 23 | mantissa << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

constexpr std::uint16_t encode_fp16(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7fffffff;
  const auto magnitude = std::bit_cast<float>(bits);
  if (bits > 0x7f800000) return 0x7fff;
  if (magnitude >= 0x1p16F) return sign | 0x7c00;
  // A subnormal counts steps of 2^-24, and so does the mantissa of a float just above a half.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | round_off_bits(bits - ((127 - 15) << 23), 13);
}

}  // namespace engine
