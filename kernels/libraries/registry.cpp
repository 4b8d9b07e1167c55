// The module's one entry point, which kernels/cuda/load_libraries.cpp looks up by name.
#include "kernels/libraries/context.hpp"

extern "C" const engine::Registry* engine_module() {
  using namespace engine::libraries;
  static const engine::Registry all = [] {
    engine::Registry list;
    register_conv(list);
    register_linear(list);
    register_pool(list);
    register_batch_norm(list);
    return list;
  }();
  return &all;
}
