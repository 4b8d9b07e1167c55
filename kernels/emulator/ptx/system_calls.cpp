// The four functions that PTX declares and a driver supplies: printf, assert, malloc and free.
#include <fmt/format.h>
#include <fmt/printf.h>

#include <cstdio>
#include <cstring>

#include "kernels/emulator/ptx/lanewise.hpp"
#include "kernels/emulator/ptx/request.hpp"

namespace engine::emulator {
namespace {

// One lane's call.
struct SystemCall {
  const Instruction& instruction;
  Warp& warp;
  int lane;

  const CallSite& site() const { return warp.function().calls[instruction.mode]; }

  u64 argument(std::size_t index) const {
    const Extent extent = site().arguments.at(index);
    u64 value = 0;
    std::memcpy(&value, warp.local(*warp.frame, lane) + extent.offset, std::min<u32>(extent.bytes, sizeof value));
    return value;
  }

  void give(u64 value) const {
    for (const Extent& result : site().results) {
      std::memcpy(warp.local(*warp.frame, lane) + result.offset, &value, std::min<u32>(result.bytes, sizeof value));
    }
  }

  template <class T>
  T read(u64 address) const {
    Row<u64> addresses{};
    addresses[lane] = address;
    T value;
    const Request request = locate(instruction, warp, {addresses.data()}, kLaneBits[lane], sizeof value, Verb::kRead);
    std::memcpy(&value, request.at(lane), sizeof value);
    return value;
  }

  std::string read_text(u64 address) const {
    if (address == 0) return "(null)";
    std::string text;
    while (const char next = read<char>(address + text.size())) text += next;
    return text;
  }
};

// The values lie one after another, each aligned to its own size.
void print(const SystemCall& call) {
  const std::string format = call.read_text(call.argument(0));
  u64 next = call.argument(1);
  int count = 0;
  const auto take = [&]<class T>(T) {
    ++count;
    next = round_up(static_cast<Index>(next), sizeof(T)) + sizeof(T);
    return call.read<T>(next - sizeof(T));
  };
  const auto convert = [&](std::string spec) -> std::string {
    for (std::size_t star = 0; (star = spec.find('*')) != std::string::npos;)
      spec.replace(star, 1, std::to_string(take(0)));
    const char kind = spec.back();
    if (kind == '%') return "%";
    if (kind == 's') return fmt::sprintf(spec, call.read_text(take(u64{})));
    if (kind == 'p') return fmt::sprintf(spec, as_pointer(take(u64{})));
    if (std::strchr("aAeEfFgG", kind) != nullptr) return fmt::sprintf(spec, take(0.0));
    return spec.find_first_of("lzjt") == std::string::npos ? fmt::sprintf(spec, take(0))
                                                           : fmt::sprintf(spec, take(s64{}));
  };

  std::string text;
  for (std::size_t at = 0; at < format.size();) {
    const std::size_t end = format[at] == '%' ? format.find_first_of("%aAcdeEfFgGiopsuxX", at + 1) : std::string::npos;
    if (end == std::string::npos) {
      text += format[at++];
      continue;
    }
    const std::string spec = format.substr(at, end + 1 - at);
    try {
      text += convert(spec);
    } catch (const fmt::format_error&) {
      text += spec;  // as a card prints what it does not understand
    }
    at = end + 1;
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  call.give(count);
}

void fail_assertion(const SystemCall& call) {
  call.warp.fail(call.instruction, call.lane, FaultKind::kCrash,
                 fmt::format("assertion `{}` failed", call.read_text(call.argument(0))));
}

void allocate(const SystemCall& call) {
  const Allocation* allocation = memory().allocate(call.argument(0), MemoryKind::kHeap, call.warp.block->launch.device);
  call.give(allocation == nullptr ? 0 : allocation->region.begin);
}

void release(const SystemCall& call) {
  const u64 address = call.argument(0);
  if (address == 0) return;
  const Allocation* allocation = memory().find(address);
  if (allocation == nullptr || allocation->kind != MemoryKind::kHeap || allocation->region.begin != address) {
    call.warp.fail(call.instruction, call.lane, FaultKind::kCrash, "it frees what no kernel's malloc returned");
  }
  call.warp.block->recent = {};
  memory().release(address);
}

template <void (*Function)(const SystemCall&)>
void for_each_caller(const Instruction& instruction, Warp& warp, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { Function({instruction, warp, lane}); });
}

}  // namespace

Handler find_system_call(std::string_view name) {
  if (name == "vprintf") return for_each_caller<print>;
  if (name == "__assertfail") return for_each_caller<fail_assertion>;
  if (name == "malloc") return for_each_caller<allocate>;
  return name == "free" ? for_each_caller<release> : nullptr;
}

}  // namespace engine::emulator
