// What nvcc compiles before a student's file.
#pragma once

#include <cuda_runtime.h>

#include "kernels/lab/entry.hpp"

namespace engine::lab {

// Students launch on the default stream. It waits for the engine's stream, which then waits for it.
template <class Function>
const char* run_in_turn(void* stream, Function function) {
  static cudaEvent_t event = nullptr;
  const auto make_wait = [](cudaStream_t later, cudaStream_t earlier) {
    cudaEventRecord(event, earlier);
    cudaStreamWaitEvent(later, event, 0);
  };
  if (event == nullptr) cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  make_wait(nullptr, static_cast<cudaStream_t>(stream));
  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return cudaGetErrorName(status);

  function();
  make_wait(static_cast<cudaStream_t>(stream), nullptr);
  status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorName(status);
}

}  // namespace engine::lab
