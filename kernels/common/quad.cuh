// Kernels move four neighbouring channels at a time, and compute in float whatever type stores them.
#pragma once

#include "kernels/cuda.cuh"
#include "kernels/layout.hpp"

namespace engine::gpu {

// The alignment is what lets one instruction load or store all four.
template <class T>
struct alignas(kQuad * sizeof(T)) Quad {
  T values[kQuad];

  constexpr T& operator[](int index) { return values[index]; }
  constexpr const T& operator[](int index) const { return values[index]; }
};

template <class To, class From>
__device__ __forceinline__ Quad<To> convert(Quad<From> quad) {
  return {{static_cast<To>(quad[0]), static_cast<To>(quad[1]), static_cast<To>(quad[2]), static_cast<To>(quad[3])}};
}

template <class T>
__device__ __forceinline__ Quad<T> load_stored(const T* address) {
  return *reinterpret_cast<const Quad<T>*>(address);
}

template <class T>
__device__ __forceinline__ Quad<float> load(const T* address) {
  return convert<float>(load_stored(address));
}

template <class T, class From>
__device__ __forceinline__ void store(T* address, Quad<From> quad) {
  *reinterpret_cast<Quad<T>*>(address) = convert<T>(quad);
}

__device__ __forceinline__ Quad<float> operator+(Quad<float> a, Quad<float> b) {
  return {{a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}};
}

__device__ __forceinline__ Quad<float> operator-(Quad<float> a, Quad<float> b) {
  return {{a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]}};
}

__device__ __forceinline__ Quad<float> operator*(Quad<float> a, Quad<float> b) {
  return {{a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]}};
}

// a * b + c
__device__ __forceinline__ Quad<float> multiply_add(Quad<float> a, Quad<float> b, Quad<float> c) {
  return {{fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]), fmaf(a[3], b[3], c[3])}};
}

constexpr Quad<float> four_of(float value) { return {{value, value, value, value}}; }

constexpr Index quads_in(const Shape& activation) { return activation.pixels() * ceil_div(activation.c, kQuad); }

}  // namespace engine::gpu
