// CUDA's keywords, launch() and shared_memory() in the emulator. Kernel files include kernels/cuda.cuh.
#pragma once

#include <tuple>
#include <type_traits>

#include "core/device/implementation.hpp"
#include "kernels/emulator/language.hpp"
#include "kernels/emulator/stream.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
// NOLINTEND(bugprone-reserved-identifier)

namespace engine::ENGINE_KERNELS {

using namespace emulator::cuda;

#ifdef ENGINE_CHECKED
constexpr bool kIsChecked = true;
#else
constexpr bool kIsChecked = false;
#endif

template <class... Parameters, class... Arguments>
void launch(const Call& call, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a GPU receives its arguments as plain bytes");
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's arguments are limited to 4 KB");
  check_grid(grid, *call.target);
  const auto body = [kernel, frozen = std::tuple<Parameters...>(arguments...)] { std::apply(kernel, frozen); };
  static_cast<emulator::Stream*>(call.stream)->push_back({.grid = grid, .body = body, .is_checked = kIsChecked});
}

template <class T>
T& shared_memory() {
  return *reinterpret_cast<T*>(emulator::block_shared_memory);
}

}  // namespace engine::ENGINE_KERNELS
