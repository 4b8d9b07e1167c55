// The types in which an activation may be stored. A kernel is a template on one of them, and computes in float.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/ptx.cuh"

namespace engine::gpu {

// Widening loses nothing, so it is implicit. Rounding has to be asked for.
template <Precision Format>
class SixteenBits {
 public:
  static constexpr Precision kPrecision = Format;

  SixteenBits() = default;
  __device__ __forceinline__ explicit SixteenBits(float value) : bits_(kIsFp16 ? to_fp16(value) : to_bf16(value)) {}
  __device__ __forceinline__ operator float() const {
    return kIsFp16 ? from_fp16(bits_) : __uint_as_float(std::uint32_t{bits_} << 16);
  }

  // For a constant, which cannot be made by an instruction.
  static constexpr SixteenBits one() {
    SixteenBits number{};
    number.bits_ = kIsFp16 ? 0x3c00 : 0x3f80;
    return number;
  }

 private:
  static constexpr bool kIsFp16 = Format == Precision::kFp16;

  std::uint16_t bits_;
};

using Float16 = SixteenBits<Precision::kFp16>;
using Bfloat16 = SixteenBits<Precision::kBf16>;

template <class T>
constexpr T one_of() noexcept {
  if constexpr (std::is_same_v<T, float>) {
    return 1;
  } else {
    return T::one();
  }
}

// Calls add(T{}) for each 16-bit type, and marks the implementations that it adds as being for that type.
template <class Add>
void for_each_16_bit_storage(Registry& registry, Add add) {
  const auto add_and_mark = [&](auto number) {
    const std::size_t first = registry.size();
    add(number);
    for (std::size_t index = first; index < registry.size(); ++index)
      registry[index].storage = storage_of(decltype(number)::kPrecision);
  };
  add_and_mark(Float16{});
  add_and_mark(Bfloat16{});
}

// The same, for float too.
template <class Add>
void for_each_storage(Registry& registry, Add add) {
  add(float{});
  for_each_16_bit_storage(registry, add);
}

// Calls use(T{}) for the type of the problem's activations.
template <class Use>
void with_storage_of(const Problem& problem, Use use) {
  const DType storage = storage_of(problem);
  if (storage == DType::kFloat16) {
    use(Float16{});
  } else if (storage == DType::kBfloat16) {
    use(Bfloat16{});
  } else {
    use(float{});
  }
}

}  // namespace engine::gpu
