#include "kernels/emulator/ptx.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "core/float16.hpp"
#include "kernels/emulator/block_runner.hpp"

namespace engine::emulator {
namespace {

constexpr std::uint32_t kDroppedBits = (1U << 13) - 1;  // a float's mantissa has 23 bits, and tf32's has 10

// The running block, if its card has the instruction.
BlockRunner& require_sm(int needed, std::string_view instruction) {
  BlockRunner& runner = *BlockRunner::active();
  const Target& target = runner.target();
  if (target.compute_capability < needed) {
    runner.fail({FaultKind::kCrash, fmt::format("{} needs sm_{}, and the {} is sm_{}", instruction, needed, target.name,
                                                target.compute_capability)});
  }
  return runner;
}

// The formats of a tensor core's inputs. Each gives the numbers in one register.
std::array<float, 1> unpack_tf32(std::uint32_t bits) { return {std::bit_cast<float>(bits & ~kDroppedBits)}; }

std::array<float, 2> unpack_bf16(std::uint32_t bits) { return {decode_bf16(bits), decode_bf16(bits >> 16)}; }
std::array<float, 2> unpack_fp16(std::uint32_t bits) { return {decode_fp16(bits), decode_fp16(bits >> 16)}; }

struct MmaOperands {
  float* c;
  const std::uint32_t* a;
  const std::uint32_t* b;
};

// Gathers the lanes' fragments into whole matrices, multiplies them, and hands out the result.
// A is 16 x Depth, and B is Depth x 8.
template <int Depth, auto Unpack>
void multiply_fragments(std::span<void* const, kWarpLanes> operands) {
  if (std::ranges::count(operands, nullptr) > 0) throw std::invalid_argument("mma.sync needs all 32 lanes of the warp");
  constexpr int kPacked = std::tuple_size_v<decltype(Unpack(0))>;

  float a[16][Depth];
  float b[Depth][8];
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    const auto& fragments = *static_cast<const MmaOperands*>(operands[lane]);
    for (int i = 0; i < Depth / kPacked / 4; ++i) {
      for (int part = 0; part < kPacked; ++part) {
        const int k = (lane % 4 + i * 4) * kPacked + part;
        a[lane / 4][k] = Unpack(fragments.a[2 * i])[part];
        a[lane / 4 + 8][k] = Unpack(fragments.a[2 * i + 1])[part];
        b[k][lane / 4] = Unpack(fragments.b[i])[part];
      }
    }
  }
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < Depth; ++k) {
#pragma omp simd
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    float* c = static_cast<const MmaOperands*>(operands[lane])->c;
    for (int i = 0; i < 4; ++i) c[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

bool is_aligned(const void* address, int bytes) { return reinterpret_cast<std::uintptr_t>(address) % bytes == 0; }

struct LdmatrixOperands {
  std::uint32_t* matrices;
  std::array<std::uint16_t, 8> row;
};

template <bool Transposed>
void deal_matrices(std::span<void* const, kWarpLanes> operands) {
  if (std::ranges::count(operands, nullptr) > 0) throw std::invalid_argument("ldmatrix needs all 32 lanes of the warp");
  const auto of_lane = [&](int lane) { return static_cast<const LdmatrixOperands*>(operands[lane]); };
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int row, int column) -> std::uint32_t {
        return Transposed ? of_lane(8 * matrix + column)->row[row] : of_lane(8 * matrix + row)->row[column];
      };
      of_lane(lane)->matrices[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

// Each lane reads the row that it names. The banks serve the instruction as they would those reads: a matrix at a time.
void load_rows(WarpInstruction deal, std::uint32_t* matrices, const void* row, CodeAddress code) {
  BlockRunner& runner = require_sm(75, "ldmatrix");
  LdmatrixOperands operands{.matrices = matrices, .row = {}};
  constexpr int kBytes = sizeof(operands.row);
  if (!runner.shared().holds(row, kBytes)) {
    runner.fail({FaultKind::kOutOfBounds, "out-of-bounds ldmatrix: a row is not within the block's shared memory"});
  }
  if (!is_aligned(row, kBytes)) {
    runner.fail({FaultKind::kCrash, fmt::format("misaligned ldmatrix: {} must be a multiple of {}", row, kBytes)});
  }
  runner.note_access({Verb::kRead, row, kBytes, code});
  std::memcpy(operands.row.data(), row, kBytes);
  runner.execute_together(deal, ~0U, &operands, code);
}

}  // namespace

bool cuda::is_sm80_or_later() { return BlockRunner::active()->target().compute_capability >= 80; }

void cuda::require_sm80() { require_sm(80, "this kernel"); }

std::uint16_t cuda::to_fp16(float value) { return encode_fp16(value); }

float cuda::from_fp16(std::uint16_t bits) { return decode_fp16(bits); }

std::uint16_t cuda::to_bf16(float value) {
  require_sm(80, "cvt.rn.bf16");
  return encode_bf16(value);
}

std::uint32_t cuda::to_tf32(float value) {
  require_sm(80, "cvt.rna.tf32");
  const auto bits = std::bit_cast<std::uint32_t>(value);
  // Rounding a NaN up could carry out of its exponent and leave a number.
  if (std::isnan(value)) return 0x7fffffffU & ~kDroppedBits;
  return (bits + (kDroppedBits + 1) / 2) & ~kDroppedBits;
}

void cuda::mma_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  MmaOperands operands{c, a, b};
  require_sm(80, "mma.sync with tf32").execute_together(multiply_fragments<8, unpack_tf32>, ~0U, &operands, caller());
}

void cuda::mma_fp16(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  MmaOperands operands{c, a, b};
  require_sm(80, "mma.sync m16n8k16").execute_together(multiply_fragments<16, unpack_fp16>, ~0U, &operands, caller());
}

void cuda::mma_bf16(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  MmaOperands operands{c, a, b};
  require_sm(80, "mma.sync with bf16").execute_together(multiply_fragments<16, unpack_bf16>, ~0U, &operands, caller());
}

void cuda::mma_fp16_k8(float (&c)[4], const std::uint32_t (&a)[2], const std::uint32_t (&b)[1]) {
  MmaOperands operands{c, a, b};
  require_sm(75, "mma.sync with fp16").execute_together(multiply_fragments<8, unpack_fp16>, ~0U, &operands, caller());
}

void cuda::load_matrices(std::uint32_t (&matrices)[4], const void* row) {
  load_rows(deal_matrices<false>, matrices, row, caller());
}

void cuda::load_matrices_transposed(std::uint32_t (&matrices)[4], const void* row) {
  load_rows(deal_matrices<true>, matrices, row, caller());
}

// The data arrives as late as a GPU may deliver it, at the wait. Until then the destination holds NaN.
void start_copy(void* shared, const void* global, int bytes, bool valid) {
  BlockRunner& runner = require_sm(80, "cp.async");
  if (!runner.shared().holds(shared, bytes)) {
    runner.fail(
        {FaultKind::kOutOfBounds, "out-of-bounds cp.async: its destination is not within the block's shared memory"});
  }
  if (!is_aligned(shared, bytes) || !is_aligned(global, bytes)) {
    runner.fail({FaultKind::kCrash,
                 fmt::format("misaligned cp.async: {} and {} must both be multiples of {}", shared, global, bytes)});
  }
  CopyQueue& queue = runner.copy_queue();
  CopyQueue::Copy copy{.destination = shared, .bytes = bytes, .group = queue.open_group, .data = {}};
  if (valid) {
    runner.note_access({Verb::kRead, global, bytes, caller()});
    std::memcpy(copy.data.data(), global, bytes);
  }
  queue.copies.push_back(copy);
  runner.note_access({Verb::kStartCopy, shared, bytes, caller()});
  std::memset(shared, kPoison, bytes);
}

void cuda::copy_async_commit() { ++require_sm(80, "cp.async").copy_queue().open_group; }

void finish_copies(int pending_groups) {
  BlockRunner& runner = require_sm(80, "cp.async");
  auto& [copies, open_group] = runner.copy_queue();
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < open_group - pending_groups; ++copy) {
    runner.note_access({Verb::kFinishCopy, copy->destination, copy->bytes, caller()});
    std::memcpy(copy->destination, copy->data.data(), copy->bytes);
  }
  copies.erase(copies.begin(), copy);
}

}  // namespace engine::emulator
