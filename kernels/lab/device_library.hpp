// CUDA's keywords, types and device functions, in the global namespace, for a student's kernel on the emulator.
#pragma once

#include <math.h>  // NOLINT(modernize-deprecated-headers): the global overloads for float are what CUDA offers.

#include <cstring>

#include "kernels/emulator/language.hpp"

// NOLINTBEGIN(bugprone-*, readability-identifier-naming, misc-unused-using-decls): the names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The engine finds these among the module's thread-local symbols. The alignment leaves a margin around each.
#define __shared__ __attribute__((used, aligned(65536))) thread_local

// The emulator learns the student's line from its caller's address.
#define ENGINE_PASS_ON [[gnu::always_inline]] inline

using engine::emulator::cuda::__float_as_uint;
using engine::emulator::cuda::__shfl_down_sync;
using engine::emulator::cuda::__shfl_sync;
using engine::emulator::cuda::__shfl_xor_sync;
using engine::emulator::cuda::__syncthreads;
using engine::emulator::cuda::__syncwarp;
using engine::emulator::cuda::__threadfence;
using engine::emulator::cuda::__uint_as_float;
using engine::emulator::cuda::__umulhi;
using engine::emulator::cuda::blockDim;
using engine::emulator::cuda::blockIdx;
using engine::emulator::cuda::dim3;
using engine::emulator::cuda::gridDim;
using engine::emulator::cuda::threadIdx;

constexpr int warpSize = 32;

#define ENGINE_VECTORS(name, T)                                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

ENGINE_VECTORS(float, float)
ENGINE_VECTORS(double, double)
ENGINE_VECTORS(int, int)
ENGINE_VECTORS(uint, unsigned)
ENGINE_VECTORS(uchar, unsigned char)

// Warps.

template <class T>
ENGINE_PASS_ON T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = engine::emulator::lane_index;
  const int distance = static_cast<int>(delta);
  return engine::emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}
ENGINE_PASS_ON unsigned __ballot_sync(unsigned mask, bool vote) { return engine::emulator::ballot(mask, vote); }
ENGINE_PASS_ON int __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
ENGINE_PASS_ON int __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }
ENGINE_PASS_ON unsigned __activemask() { return engine::emulator::ballot(0, true); }
ENGINE_PASS_ON void __threadfence_block() { __threadfence(); }

// Atomics. They are not templates, so that a file may add an overload of its own.

#define ENGINE_ATOMIC(name, operation, T)                                                            \
  ENGINE_PASS_ON T name(T* address, T value) {                                                       \
    return engine::emulator::update_atomically(engine::emulator::Atomic::operation, address, value); \
  }
#define ENGINE_INTEGER_ATOMICS(T)                                                                                 \
  ENGINE_ATOMIC(atomicAdd, kAdd, T)                                                                               \
  ENGINE_ATOMIC(atomicExch, kExchange, T)                                                                         \
  ENGINE_ATOMIC(atomicMin, kMin, T)                                                                               \
  ENGINE_ATOMIC(atomicMax, kMax, T)                                                                               \
  ENGINE_ATOMIC(atomicAnd, kAnd, T)                                                                               \
  ENGINE_ATOMIC(atomicOr, kOr, T)                                                                                 \
  ENGINE_ATOMIC(atomicXor, kXor, T)                                                                               \
  ENGINE_PASS_ON T atomicSub(T* address, T value) { return atomicAdd(address, -value); }                          \
  ENGINE_PASS_ON T atomicCAS(T* address, T expected, T value) {                                                   \
    return engine::emulator::update_atomically(engine::emulator::Atomic::kSwapIfEqual, address, value, expected); \
  }

ENGINE_INTEGER_ATOMICS(int)
ENGINE_INTEGER_ATOMICS(unsigned)
ENGINE_INTEGER_ATOMICS(unsigned long long)
ENGINE_ATOMIC(atomicAdd, kAdd, float)
ENGINE_ATOMIC(atomicAdd, kAdd, double)
ENGINE_ATOMIC(atomicExch, kExchange, float)
ENGINE_ATOMIC(atomicInc, kIncrement, unsigned)
ENGINE_ATOMIC(atomicDec, kDecrement, unsigned)

// Arithmetic, beyond what <math.h> has.

#define ENGINE_MIN_MAX(A, B)                                                               \
  inline auto min(A a, B b) { return engine::emulator::cuda::min<decltype(a + b)>(a, b); } \
  inline auto max(A a, B b) { return engine::emulator::cuda::max<decltype(a + b)>(a, b); }
#define ENGINE_MIN_MAX_MIXED(A, B) ENGINE_MIN_MAX(A, A) ENGINE_MIN_MAX(A, B) ENGINE_MIN_MAX(B, A) ENGINE_MIN_MAX(B, B)

ENGINE_MIN_MAX_MIXED(int, unsigned)
ENGINE_MIN_MAX_MIXED(long, unsigned long)
ENGINE_MIN_MAX_MIXED(long long, unsigned long long)
ENGINE_MIN_MAX_MIXED(float, double)

template <class T>
ENGINE_PASS_ON T __ldg(const T* address) {
  return *address;
}

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
// The C library declares these names too, and does not define them.
#define __expf expf
#define __logf logf
#define __powf powf

constexpr int __float_as_int(float x) { return std::bit_cast<int>(x); }
constexpr float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
constexpr long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
constexpr double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
constexpr int __popc(unsigned bits) { return std::popcount(bits); }
constexpr int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
constexpr int __ffs(int bits) { return __builtin_ffs(bits); }

#define CUDART_INF_F INFINITY
// NOLINTEND(bugprone-*, readability-identifier-naming, misc-unused-using-decls)
