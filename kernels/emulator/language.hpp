// The core of the CUDA language, as plain C++. Students' kernels get more of it from kernels/lab/.
// It stays out of the global namespace, where the real types live in the same program.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <source_location>
#include <type_traits>

namespace engine::emulator {

// The running block's shared memory.
extern constinit thread_local std::byte* block_shared_memory;

// The running thread's place in its warp.
extern constinit thread_local int lane_index;

// Every lane in `mask` offers `bytes` at `value`, and they are replaced by those that lane `source` offered.
void shuffle_bytes(unsigned mask, void* value, int bytes, int source);

// The lanes in `mask` that have voted yes. With a mask of 0, those that reach this call together.
unsigned ballot(unsigned mask, bool vote);

enum class Atomic : std::uint8_t { kAdd, kExchange, kMin, kMax, kAnd, kOr, kXor, kIncrement, kDecrement, kSwapIfEqual };

// Returns the old value. T is int, unsigned, unsigned long long, float or double.
template <class T>
T update_atomically(Atomic operation, T* address, T value, T expected = {});

// What passes a call on to the emulator is always inlined, so that the emulator sees which line made the call.
template <class T>
[[gnu::always_inline]] inline T shuffle(unsigned mask, T value, int source) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  shuffle_bytes(mask, &value, sizeof(T), source);
  return value;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
namespace cuda {

struct dim3 {
  constexpr dim3(unsigned vx = 1, unsigned vy = 1, unsigned vz = 1) noexcept : x(vx), y(vy), z(vz) {}
  unsigned x, y, z;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(4) uchar4 {
  unsigned char x, y, z, w;
};

constexpr float2 make_float2(float x, float y) { return {x, y}; }
constexpr float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
constexpr uchar4 make_uchar4(unsigned char x, unsigned char y, unsigned char z, unsigned char w) {
  return {x, y, z, w};
}

// Each host thread runs one CUDA thread at a time, and sets these before it does.
extern constinit thread_local dim3 threadIdx;
extern constinit thread_local dim3 blockIdx;
extern constinit thread_local dim3 blockDim;
extern constinit thread_local dim3 gridDim;

void __syncthreads(std::source_location where = std::source_location::current());
void __syncwarp(unsigned mask = 0xffffffff);
void __threadfence();

// `width` splits the warp into groups. A lane whose source would lie past its own group keeps its value.
template <class T>
[[gnu::always_inline]] inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  const int lane = lane_index;
  return shuffle(mask, value, lane / width * width + (source & (width - 1)));
}
template <class T>
[[gnu::always_inline]] inline T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) {
  const int lane = lane_index;
  const int source = lane ^ lane_mask;
  return shuffle(mask, value, source / width <= lane / width ? source : lane);
}
template <class T>
[[gnu::always_inline]] inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const int lane = lane_index;
  const int source = lane + static_cast<int>(delta);
  return shuffle(mask, value, source / width == lane / width ? source : lane);
}

template <class T>
[[gnu::always_inline]] inline T atomicAdd(T* address, std::type_identity_t<T> value) {
  return update_atomically(Atomic::kAdd, address, value);
}

constexpr unsigned __umulhi(unsigned a, unsigned b) { return (std::uint64_t{a} * b) >> 32; }
constexpr unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
constexpr float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

// This rounds twice where a GPU rounds once. The host's exact fmaf is a library call, and several times slower.
constexpr float fmaf(float a, float b, float c) { return a * b + c; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

// As in CUDA, a NaN loses to a number.
template <class T>
constexpr T min(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmin(a, b);
  return a < b ? a : b;
}
template <class T>
constexpr T max(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmax(a, b);
  return a < b ? b : a;
}

}  // namespace cuda
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace engine::emulator
