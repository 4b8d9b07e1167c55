// The part of CUDA's runtime that a student's host code may call on the emulator.
// Kernels and copies finish before they return, so there is never anything to wait for, and never a stored error.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "kernels/lab/device_library.hpp"
#include "kernels/lab/host_calls.hpp"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are CUDA's.
enum cudaError { cudaSuccess };
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline const char* cudaGetErrorName(cudaError_t /*error*/) { return "cudaSuccess"; }
inline const char* cudaGetErrorString(cudaError_t /*error*/) { return "no error"; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }

// Memory.

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};

namespace engine::emulator::host {

constexpr Side source_of(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return Side::kEither;
  return kind == cudaMemcpyHostToHost || kind == cudaMemcpyHostToDevice ? Side::kHost : Side::kDevice;
}

constexpr Side destination_of(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return Side::kEither;
  return kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToHost ? Side::kHost : Side::kDevice;
}

}  // namespace engine::emulator::host

template <class T>
ENGINE_PASS_ON cudaError_t cudaMalloc(T** buffer, size_t bytes) {
  *buffer = static_cast<T*>(engine::emulator::host::allocate(bytes));
  return cudaSuccess;
}
ENGINE_PASS_ON cudaError_t cudaFree(void* buffer) {
  engine::emulator::host::release(buffer);
  return cudaSuccess;
}
ENGINE_PASS_ON cudaError_t cudaMemset(void* destination, int byte, size_t bytes) {
  engine::emulator::host::fill(destination, byte, bytes);
  return cudaSuccess;
}
ENGINE_PASS_ON cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  using namespace engine::emulator::host;
  copy(destination, destination_of(kind), source, source_of(kind), bytes);
  return cudaSuccess;
}
template <class T>
ENGINE_PASS_ON cudaError_t cudaMemcpyToSymbol(T& symbol, const void* source, size_t bytes, size_t offset = 0,
                                              cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  using namespace engine::emulator::host;
  copy_to_symbol(reinterpret_cast<char*>(&symbol) + offset, sizeof(T) - min(offset, sizeof(T)), source, source_of(kind),
                 bytes);
  return cudaSuccess;
}

template <class T>
ENGINE_PASS_ON cudaError_t cudaMallocAsync(T** buffer, size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(buffer, bytes);
}
ENGINE_PASS_ON cudaError_t cudaFreeAsync(void* buffer, cudaStream_t /*stream*/) { return cudaFree(buffer); }
ENGINE_PASS_ON cudaError_t cudaMemsetAsync(void* destination, int byte, size_t bytes,
                                           cudaStream_t /*stream*/ = nullptr) {
  return cudaMemset(destination, byte, bytes);
}
ENGINE_PASS_ON cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind,
                                           cudaStream_t /*stream*/ = nullptr) {
  return cudaMemcpy(destination, source, bytes, kind);
}

// The card.

struct cudaDeviceProp {
  char name[256];
  int major;
  int minor;
  int multiProcessorCount;
  size_t sharedMemPerBlockOptin;
  size_t sharedMemPerBlock = 48 << 10;
  int warpSize = 32;
  int maxThreadsPerBlock = 1024;
  int maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {0x7fffffff, 65535, 65535};
};

enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  const auto card = engine::emulator::host::card_facts();
  *properties = {
      {}, card.compute_capability / 10, card.compute_capability % 10, card.processors, card.most_shared_bytes};
  snprintf(properties->name, sizeof(properties->name), "%s", card.name);
  return cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = engine::emulator::host::card_facts().processors;
  return cudaSuccess;
}
template <class Kernel>
ENGINE_PASS_ON cudaError_t cudaFuncSetAttribute(Kernel* /*kernel*/, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
    engine::emulator::host::allow_dynamic_shared_bytes(value);
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming, performance-enum-size)
