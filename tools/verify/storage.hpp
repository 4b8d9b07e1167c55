// Problems and numbers in a 16-bit type, for checking the kernels that take one.
#pragma once

#include <cstdint>
#include <vector>

#include "core/float16.hpp"
#include "core/graph/op.hpp"

namespace engine {

// The host's view of one stored number.
template <std::uint16_t (*Encode)(float), float (*Decode)(std::uint16_t)>
class Encoded {
 public:
  Encoded() = default;
  explicit Encoded(double value) : bits_(Encode(static_cast<float>(value))) {}
  operator double() const { return Decode(bits_); }

 private:
  std::uint16_t bits_;
};

// Calls body(T{}) for the T that holds such an element.
template <class Body>
auto with_element_type(DType dtype, Body body) {
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat16) return body(Encoded<encode_fp16, decode_fp16>{});
  if (dtype == DType::kBfloat16) return body(Encoded<encode_bf16, decode_bf16>{});
  return dtype == DType::kInt32 ? body(std::int32_t{}) : body(std::uint8_t{});
}

// The host keeps a byte for each element of a packed argmax. These two go to and from the device's form, and leave
// any other type as it is.
std::vector<std::uint8_t> to_device_bytes(DType dtype, std::vector<std::uint8_t> bytes);
std::vector<std::uint8_t> from_device_bytes(DType dtype, std::vector<std::uint8_t> bytes);

// The nearest number that this type holds.
double rounded_to(DType dtype, double value);

// The most that storing `value` in a 16-bit type can change it by: half of its last place. Zero for any other type.
double storage_error(DType dtype, double value);

// The same problem with its activations in this type. Parameters and statistics stay floats.
Problem with_storage(Problem problem, DType storage);

}  // namespace engine
