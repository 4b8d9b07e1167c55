// -fsanitize=thread puts a call before each memory access. ThreadSanitizer's library knows nothing of blocks and
// barriers, so we define those functions ourselves, and pass the accesses to our own monitor.
#include <cstddef>
#include <cstdint>

#include "kernels/emulator/block_runner.hpp"

namespace {

using engine::emulator::BlockRunner;
using engine::emulator::Verb;

// Launchers are compiled alongside their kernels, so these calls also come from outside any block.
[[gnu::always_inline]] inline void note(const void* address, std::size_t bytes, Verb verb) {
  if (BlockRunner* runner = BlockRunner::active()) {
    runner->note_access({verb, address, static_cast<engine::Index>(bytes), engine::emulator::caller()});
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-*, readability-*, misc-use-internal-linkage): the compiler chooses the names and the types.
#define ENGINE_ACCESS_HOOKS(bytes)                                                        \
  void __tsan_read##bytes(void* address) { note(address, bytes, Verb::kRead); }           \
  void __tsan_write##bytes(void* address) { note(address, bytes, Verb::kWrite); }         \
  void __tsan_unaligned_read##bytes(void* address) { note(address, bytes, Verb::kRead); } \
  void __tsan_unaligned_write##bytes(void* address) { note(address, bytes, Verb::kWrite); }

// The host's own atomics, in a launcher's static variables and shared pointers, are replaced by calls too.
#define ENGINE_ATOMIC_HOOKS(bits, Type)                                                       \
  Type __tsan_atomic##bits##_load(const volatile void* address, int) {                        \
    return __atomic_load_n(static_cast<const volatile Type*>(address), __ATOMIC_SEQ_CST);     \
  }                                                                                           \
  Type __tsan_atomic##bits##_fetch_add(volatile void* address, Type value, int) {             \
    return __atomic_fetch_add(static_cast<volatile Type*>(address), value, __ATOMIC_SEQ_CST); \
  }

extern "C" {

ENGINE_ACCESS_HOOKS(1);
ENGINE_ACCESS_HOOKS(2);
ENGINE_ACCESS_HOOKS(4);
ENGINE_ACCESS_HOOKS(8);
ENGINE_ACCESS_HOOKS(16);
void __tsan_read_range(void* address, std::size_t bytes) { note(address, bytes, Verb::kRead); }
void __tsan_write_range(void* address, std::size_t bytes) { note(address, bytes, Verb::kWrite); }

ENGINE_ATOMIC_HOOKS(8, std::uint8_t);
ENGINE_ATOMIC_HOOKS(32, std::uint32_t);
ENGINE_ATOMIC_HOOKS(64, std::uint64_t);

// These serve ThreadSanitizer's stack traces and its check of virtual calls, which have no bearing on shared memory.
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit(void*) {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}

}  // extern "C"
// NOLINTEND(bugprone-*, readability-*, misc-use-internal-linkage)
