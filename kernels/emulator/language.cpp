#include "kernels/emulator/language.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/emulator/block_runner.hpp"

namespace engine::emulator {
namespace {

struct ShuffleOperands {
  int source = 0;
  std::uint64_t offered = 0;
  std::uint64_t received = 0;
};

void exchange_between_lanes(std::span<void* const, kWarpLanes> operands) {
  const auto lane = [&](int index) { return static_cast<ShuffleOperands*>(operands[index]); };
  for (int index = 0; index < kWarpLanes; ++index) {
    if (lane(index) == nullptr) continue;
    // What comes from a lane that takes no part is undefined on a GPU. Here it is NaN.
    const ShuffleOperands* source = lane(lane(index)->source);
    lane(index)->received = source == nullptr ? ~std::uint64_t{0} : source->offered;
  }
}

struct VoteOperands {
  bool vote = false;
  unsigned result = 0;
};

void count_votes(std::span<void* const, kWarpLanes> operands) {
  const auto lane = [&](int index) { return static_cast<VoteOperands*>(operands[index]); };
  unsigned result = 0;
  for (int index = 0; index < kWarpLanes; ++index) {
    if (lane(index) != nullptr && lane(index)->vote) result |= 1U << index;
  }
  for (int index = 0; index < kWarpLanes; ++index) {
    if (lane(index) != nullptr) lane(index)->result = result;
  }
}

// Each lane's operand is its runner.
void order_accesses(std::span<void* const, kWarpLanes> operands) {
  static_cast<BlockRunner*>(*std::ranges::find_if(operands, std::identity()))->pass_warp_barrier();
}

template <class T>
T combine(Atomic operation, T old, T value, T expected) {
  if constexpr (std::is_integral_v<T>) {
    if (operation == Atomic::kAnd) return old & value;
    if (operation == Atomic::kOr) return old | value;
    if (operation == Atomic::kXor) return old ^ value;
  }
  switch (operation) {
    case Atomic::kAdd:
      return old + value;
    case Atomic::kMin:
      return std::min(old, value);
    case Atomic::kMax:
      return std::max(old, value);
    case Atomic::kIncrement:
      return old >= value ? 0 : old + 1;
    case Atomic::kDecrement:
      return old == 0 || old > value ? value : old - 1;
    case Atomic::kSwapIfEqual:
      return old == expected ? value : old;
    default:
      return value;
  }
}

}  // namespace

constinit thread_local std::byte* block_shared_memory = nullptr;
constinit thread_local int lane_index = 0;
constinit thread_local cuda::dim3 cuda::threadIdx;
constinit thread_local cuda::dim3 cuda::blockIdx;
constinit thread_local cuda::dim3 cuda::blockDim;
constinit thread_local cuda::dim3 cuda::gridDim;

void shuffle_bytes(unsigned mask, void* value, int bytes, int source) {
  ShuffleOperands operands{.source = source};
  std::memcpy(&operands.offered, value, bytes);
  BlockRunner::active()->execute_together(exchange_between_lanes, mask, &operands, caller());
  std::memcpy(value, &operands.received, bytes);
}

unsigned ballot(unsigned mask, bool vote) {
  VoteOperands operands{.vote = vote};
  BlockRunner::active()->execute_together(count_votes, mask, &operands, caller());
  return operands.result;
}

template <class T>
T update_atomically(Atomic operation, T* address, T value, T expected) {
  // A loop of atomicCAS starts with a plain read, and is right even if that read is stale.
  const Verb verb = operation == Atomic::kSwapIfEqual ? Verb::kRead : Verb::kAtomic;
  BlockRunner::active()->note_access({verb, address, sizeof(T), caller()});
  const std::atomic_ref word(*address);
  T old = word.load();
  while (!word.compare_exchange_weak(old, combine(operation, old, value, expected))) {
  }
  return old;
}

template int update_atomically(Atomic, int*, int, int);
template unsigned update_atomically(Atomic, unsigned*, unsigned, unsigned);
template unsigned long long update_atomically(Atomic, unsigned long long*, unsigned long long, unsigned long long);
template float update_atomically(Atomic, float*, float, float);
template double update_atomically(Atomic, double*, double, double);

void cuda::__syncthreads(std::source_location where) { BlockRunner::active()->wait_at_barrier(where, caller()); }

void cuda::__syncwarp(unsigned mask) {
  BlockRunner& runner = *BlockRunner::active();
  runner.execute_together(order_accesses, mask, &runner, caller());
}

void cuda::__threadfence() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  BlockRunner::active()->monitor().races().pass_fence();
}

}  // namespace engine::emulator
