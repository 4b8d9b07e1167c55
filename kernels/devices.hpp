// The two devices that run CUDA kernels: a real GPU, and the emulator.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/device/device.hpp"
#include "kernels/counts.hpp"

namespace engine {

// What the driver keeps of a card's memory for its context and our code. An estimate: it varies with the driver.
constexpr Index kDriverOverheadBytes = Index{400} << 20;

// A card that the emulator can imitate, and that a plan can be made for.
struct Card {
  std::string_view key;  // as --target spells it
  Target target;
  Index memory_bytes = 0;

  Index usable_bytes() const { return memory_bytes - kDriverOverheadBytes; }
};

std::span<const Card> all_cards();

// In any letter case. Throws BadInput.
const Card& find_card(std::string_view key);

// The order in which a block's threads take their turns. A correct kernel gives the same result in both.
enum class ThreadOrder : std::uint8_t { kForward, kReverse };

struct EmulatorOptions {
  int host_threads = 1;
  ThreadOrder order = ThreadOrder::kForward;
  const Registry* registry = nullptr;  // emu::registry() when null

  // These two act on checked kernels only.
  CountsByCode* counts = nullptr;  // every kernel's counts are added to this
  bool global_races = false;       // races in global memory are found too, on one host thread

  // Runs only one block of each launch. The results are then wrong, but a real batch's kernels can be counted quickly.
  bool one_block = false;
};

// A kernel's mistake (a stray access, a divergent barrier, a race) is thrown as a KernelFault that names it.
std::unique_ptr<Device> make_emulator(const Card& card, EmulatorOptions options = {});

// Throws Unavailable, saying why this machine or this build cannot use that GPU.
std::unique_ptr<Device> make_gpu(int index);

// cuDNN's and cuBLAS's implementations, for a GPU. They are in a module beside the program, which is loaded on the
// first call. Throws Unavailable, naming the module or the library that is missing.
const Registry& library_registry();

// The same kernel files, in each of their builds.
namespace gpu {
const Registry& registry();  // only in a build with the CUDA Toolkit
}
namespace emu {
const Registry& registry();
}
namespace emu_checked {
const Registry& registry();  // slower, as it reports each memory access; link engine_kernels_checked
}

}  // namespace engine
