#include "core/module.hpp"
#include "kernels/devices.hpp"

namespace engine {

const Registry& library_registry() {
  static const Registry& registry = *reinterpret_cast<const Registry* (*)()>(
      load_module("cudnn", "cuDNN 9 and cuBLAS", "Put them on LD_LIBRARY_PATH, or use --kernels own."))();
  return registry;
}

}  // namespace engine
