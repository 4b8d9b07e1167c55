// The emulator's twins of the wrappers in kernels/ptx.cuh, which says what each does.
#pragma once

#include <cstdint>

namespace engine::emulator {

void start_copy(void* shared, const void* global, int bytes, bool valid);
void finish_copies(int pending_groups);

namespace cuda {

bool is_sm80_or_later();
void require_sm80();

std::uint16_t to_fp16(float value);
float from_fp16(std::uint16_t bits);
std::uint16_t to_bf16(float value);
std::uint32_t to_tf32(float value);

void mma_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);
void mma_fp16(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);
void mma_bf16(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);
void mma_fp16_k8(float (&c)[4], const std::uint32_t (&a)[2], const std::uint32_t (&b)[1]);

void load_matrices(std::uint32_t (&matrices)[4], const void* row);
void load_matrices_transposed(std::uint32_t (&matrices)[4], const void* row);

template <int Bytes>
[[gnu::always_inline]] inline void copy_async(void* shared, const void* global, bool valid) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  start_copy(shared, global, Bytes, valid);
}

void copy_async_commit();

template <int Pending>
void copy_async_wait() {
  finish_copies(Pending);
}

}  // namespace cuda
}  // namespace engine::emulator
