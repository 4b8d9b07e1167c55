// What the host compiler compiles before a student's file. The two pieces of CUDA that are not C++ have been rewritten
// into the forms below, by tools/lab/rewrite.cpp.
#pragma once

#include <cassert>
#include <cfloat>
#include <climits>

#include "kernels/lab/entry.hpp"
#include "kernels/lab/runtime_library.hpp"

// It must stay a pointer on its way through a launch's arguments.
#undef NULL
#define NULL nullptr

namespace engine::lab {

// `extern __shared__ float tile[];` becomes `static float (&tile)[] = DynamicShared();`.
struct DynamicShared {
  template <class Array>
  operator Array&() const {
    return *static_cast<Array*>(emulator::host::dynamic_shared_memory());
  }
};

template <class Argument>
const void* if_pointer(Argument argument) {
  if constexpr (std::is_convertible_v<Argument, const void*>) return argument;
  return nullptr;
}

// `kernel<<<blocks, threads>>>(x, y)` becomes `Launcher([&](auto... a) { kernel(a...); }, blocks, threads)(x, y)`.
template <class Kernel>
class Launcher {
 public:
  Launcher(Kernel kernel, dim3 blocks, dim3 threads, size_t shared_bytes = 0, cudaStream_t /*stream*/ = nullptr)
      : kernel_(kernel), shape_{blocks, threads, shared_bytes} {}

  template <class... Parameters>
  [[gnu::always_inline]] void operator()(Parameters... arguments) const {
    const auto thread = [&] { kernel_(arguments...); };
    const auto run = [](const void* closure) { (*static_cast<decltype(&thread)>(closure))(); };
    emulator::host::launch(shape_, run, &thread, {if_pointer(arguments)...});
  }

 private:
  Kernel kernel_;
  emulator::host::LaunchShape shape_;
};

template <class Function>
const char* run_in_turn(void* /*stream*/, Function function) {
  function();
  return nullptr;
}

}  // namespace engine::lab
