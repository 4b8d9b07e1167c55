// What nvcc compiles before a student's file. It includes little, since each header is read four times in a check.
#pragma once

// Whether nvcc brings in assert and printf by itself depends on its version and its pass. Answers may also count on
// the limits, such as FLT_MAX.
#include <cassert>
#include <cfloat>
#include <climits>
#include <cstdio>

#include "tools/lab/entry.hpp"

namespace engine::lab {

inline void make_wait(cudaStream_t later, cudaStream_t earlier) {
  static cudaEvent_t event = nullptr;
  if (event == nullptr) cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event, 0);
}

// Students launch on the default stream. It waits for the engine's stream, which then waits for it.
template <class Function>
const char* run_in_turn(void* stream, Function function) {
  const auto engine_stream = static_cast<cudaStream_t>(stream);
  stream == nullptr ? void(cudaDeviceSynchronize()) : make_wait(nullptr, engine_stream);
  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return cudaGetErrorName(status);

  function();
  stream == nullptr ? void(cudaDeviceSynchronize()) : make_wait(engine_stream, nullptr);
  status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorName(status);
}

}  // namespace engine::lab
