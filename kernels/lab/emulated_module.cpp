#include "kernels/lab/emulated_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.hpp"
#include "kernels/emulator/access.hpp"
#include "kernels/emulator/global_memory.hpp"
#include "kernels/fault.hpp"
#include "kernels/lab/host_calls.hpp"

namespace engine::emulator::host {
namespace {

// Every card gives a block this much shared memory. More must be dynamic, and must be asked for.
constexpr std::size_t kUsualSharedBytes = 48 << 10;
constexpr std::size_t kMostSharedBytes = 256 << 10;
constexpr unsigned kMostThreadsAlongZ = 64;

// The call of a student's function that is under way.
struct Turn {
  lab::EmulatedModule& module;
  Device& device;
  Stream& stream;
  const GlobalMemory& memory;
  std::vector<SharedVariable> variables;  // the dynamic one is last

  // Or so near that it must have come from a device pointer.
  bool is_on_device(const void* address) const {
    return memory.find(address, 1) != nullptr || memory.locate(address).has_value();
  }
};

Turn* current_turn = nullptr;

Turn& turn() {
  if (current_turn == nullptr) throw std::runtime_error("CUDA is called from outside the exercise's function");
  return *current_turn;
}

[[noreturn]] void fail(FaultKind kind, std::string reason, CodeAddress code, const void* address = nullptr) {
  throw KernelFault("host code: ", {kind, std::move(reason), code, nullptr, address});
}

Grid to_grid(const LaunchShape& shape, CodeAddress code) {
  const auto& [x, y, z] = shape.threads;
  const double threads = 1.0 * x * y * z;
  if (threads > kMaxThreadsPerBlock || z > kMostThreadsAlongZ) {
    throw lab::LaunchRefused(
        fmt::format("the launch asks for {} x {} x {} threads in a block, and the {} allows {} in all, and {} along z",
                    x, y, z, turn().device.backend().target.name, kMaxThreadsPerBlock, kMostThreadsAlongZ),
        code);
  }
  Grid grid{shape.blocks.x, shape.blocks.y, shape.blocks.z, static_cast<int>(threads),
            static_cast<Index>(shape.shared_bytes)};
  try {
    check_grid(grid, turn().device.backend().target);
  } catch (const std::invalid_argument& refusal) {
    throw lab::LaunchRefused(refusal.what(), code);
  }
  grid.shared_bytes = 0;  // it is among the variables instead
  return grid;
}

// Which variables belong to a kernel is known only once it has run.
void check_shared_memory(std::size_t dynamic_bytes, CodeAddress code) {
  std::size_t fixed_bytes = 0;
  for (const SharedVariable& variable : std::span(turn().variables).first(turn().variables.size() - 1)) {
    if (variable.is_used) fixed_bytes += variable.bytes.size();
  }
  const std::size_t bytes = fixed_bytes + dynamic_bytes;
  const bool has_asked =
      fixed_bytes <= kUsualSharedBytes && dynamic_bytes <= turn().module.allowed_dynamic_shared_bytes;
  const Target& target = turn().device.backend().target;
  if (bytes <= (has_asked ? target.shared_bytes_per_block : kUsualSharedBytes)) return;
  throw lab::LaunchRefused(
      fmt::format("the kernel needs {} bytes of shared memory. A block gets {}; or up to {} on the {}, if the rest is "
                  "dynamic and cudaFuncSetAttribute has allowed it",
                  bytes, kUsualSharedBytes, target.shared_bytes_per_block, target.name),
      code);
}

// The emulator could read host memory, and a GPU cannot. A __device__ variable lies within the module.
void check_pointers(std::initializer_list<const void*> pointers, CodeAddress code) {
  int number = 0;
  for (const void* pointer : pointers) {
    ++number;
    Dl_info module;
    if (pointer == nullptr || turn().is_on_device(pointer) || dladdr(pointer, &module) != 0) continue;
    fail(FaultKind::kCrash,
         fmt::format("argument {} of the launch points to host memory or to memory that was freed. A kernel needs "
                     "memory from cudaMalloc",
                     number),
         code);
  }
}

void check_range(const void* address, std::size_t bytes, Side side, std::string_view role, CodeAddress code) {
  const bool is_on_device = turn().is_on_device(address);
  if (side != Side::kEither && is_on_device != (side == Side::kDevice)) {
    fail(FaultKind::kCrash,
         fmt::format("the {} is in {} memory, and this call takes it for {} memory", role,
                     is_on_device ? "device" : "host", is_on_device ? "host" : "device"),
         code);
  }
  if (is_on_device && (static_cast<Index>(bytes) < 0 || turn().memory.find(address, bytes) == nullptr)) {
    fail(FaultKind::kOutOfBounds, fmt::format("the {} does not hold {} bytes", role, bytes), code, address);
  }
}

void copy_for(CodeAddress code, void* destination, Side to, const void* source, Side from, std::size_t bytes) {
  if (bytes == 0) return;
  check_range(destination, bytes, to, "destination", code);
  check_range(source, bytes, from, "source", code);
  const auto opened = turn().memory.open_all();
  std::memmove(destination, source, bytes);
}

}  // namespace

void launch(const LaunchShape& shape, void (*thread)(const void*), const void* closure,
            std::initializer_list<const void*> pointers) {
  const Grid grid = to_grid(shape, caller());
  check_pointers(pointers, caller());
  std::vector<SharedVariable>& variables = turn().variables;
  for (SharedVariable& variable : variables) variable.is_used = false;
  variables.back().bytes = {static_cast<std::byte*>(dynamic_shared_memory()), shape.shared_bytes};
  turn().stream.push_back({.grid = grid,
                           .body = [=] { thread(closure); },
                           .is_checked = turn().module.is_checked,
                           .name = "the kernel",
                           .threads_y = static_cast<int>(shape.threads.y),
                           .threads_z = static_cast<int>(shape.threads.z),
                           .shared_variables = variables});
  turn().device.synchronize();
  check_shared_memory(shape.shared_bytes, caller());
}

void* dynamic_shared_memory() {
  alignas(128) static std::byte with_margins[kMostSharedBytes + 2 * SharedVariable::kMargin];
  return with_margins + SharedVariable::kMargin;
}

void allow_dynamic_shared_bytes(std::size_t bytes) {
  const Target& target = turn().device.backend().target;
  if (std::cmp_greater(bytes, target.shared_bytes_per_block)) {
    throw lab::LaunchRefused(
        fmt::format("cudaFuncSetAttribute asks for {} bytes of shared memory, and the {} allows {}", bytes, target.name,
                    target.shared_bytes_per_block),
        caller());
  }
  std::size_t& allowed = turn().module.allowed_dynamic_shared_bytes;
  allowed = std::max(allowed, bytes);
}

void* allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  try {
    // The plan knows nothing of this memory, so it is left out of the engine's count, as the data set is.
    Buffer buffer =
        turn().device.allocate(static_cast<Index>(std::min<std::size_t>(bytes, 1ULL << 62)), Purpose::kDataSet);
    void* address = buffer.get();
    turn().module.allocations.emplace(address, std::move(buffer));
    return address;
  } catch (const OutOfMemory&) {
    fail(FaultKind::kCrash, fmt::format("cudaMalloc asks for {} bytes, which is more than is left", bytes), caller());
  }
}

void release(void* buffer) {
  // A static object's destructor may come here after the module's memory has gone.
  if (current_turn == nullptr || buffer == nullptr || turn().module.allocations.erase(buffer) > 0) return;
  fail(FaultKind::kCrash, "cudaFree is given memory that this file did not allocate, or has already freed", caller());
}

void fill(void* destination, int byte, std::size_t bytes) {
  if (bytes == 0) return;
  check_range(destination, bytes, Side::kDevice, "destination", caller());
  const auto opened = turn().memory.open(destination, static_cast<Index>(bytes));
  std::memset(destination, byte, bytes);
}

void copy(void* destination, Side to, const void* source, Side from, std::size_t bytes) {
  copy_for(caller(), destination, to, source, from, bytes);
}

void copy_to_symbol(void* destination, std::size_t room, const void* source, Side from, std::size_t bytes) {
  if (bytes > room) {
    fail(FaultKind::kOutOfBounds, fmt::format("cudaMemcpyToSymbol copies {} bytes into room for {}", bytes, room),
         caller());
  }
  copy_for(caller(), destination, Side::kEither, source, from, bytes);
}

CardFacts card_facts() {
  const Target& target = turn().device.backend().target;
  return {target.name.c_str(), target.processors, target.compute_capability,
          static_cast<std::size_t>(target.shared_bytes_per_block)};
}

}  // namespace engine::emulator::host

namespace engine::lab {

void EmulatedModule::enqueue(void* stream, const Arguments& arguments) {
  using namespace emulator;
  Stream& queue = *static_cast<Stream*>(stream);
  const auto take_turn = [this, &queue, arguments](Device& device, const GlobalMemory& memory) {
    host::Turn turn{*this, device, queue, memory, find_shared_variables()};
    turn.variables.push_back({"memory that the launch's third argument sizes"});
    host::current_turn = &turn;
    // A kernel that is called with no <<<...>>> then acts as thread 0, and is caught touching device memory.
    cuda::threadIdx = cuda::blockIdx = {0, 0, 0};
    const std::shared_ptr<void> leave(nullptr, [](void*) { host::current_turn = nullptr; });
    entry(arguments, nullptr);
  };
  queue.push_back({.host_code = take_turn});
}

}  // namespace engine::lab
