// What a student's host code asks of the emulator. Each call throws where CUDA would return an error.
// It is compiled with every submission, so it includes little.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "kernels/emulator/language.hpp"

namespace engine::emulator::host {

// What stands between <<< and >>>.
struct LaunchShape {
  cuda::dim3 blocks;
  cuda::dim3 threads;
  std::size_t shared_bytes = 0;
};

// Runs the kernel to its end: each thread calls thread(closure). `pointers` are its arguments, or null for numbers.
void launch(const LaunchShape& shape, void (*thread)(const void* closure), const void* closure,
            std::initializer_list<const void*> pointers);

// What every `extern __shared__` array refers to.
void* dynamic_shared_memory();
void allow_dynamic_shared_bytes(std::size_t bytes);

enum class Side : std::uint8_t { kHost, kDevice, kEither };

void* allocate(std::size_t bytes);
void release(void* buffer);
void fill(void* destination, int byte, std::size_t bytes);
void copy(void* destination, Side to, const void* source, Side from, std::size_t bytes);
// For a __constant__ or __device__ variable, which has `room` bytes from `destination` on.
void copy_to_symbol(void* destination, std::size_t room, const void* source, Side from, std::size_t bytes);

struct CardFacts {
  const char* name;
  int processors;
  int compute_capability;
  std::size_t most_shared_bytes;
};

CardFacts card_facts();

}  // namespace engine::emulator::host
