// Peak FLOP/s: loops of multiply-adds that never touch memory. Limit: the arithmetic units.
//
// A result takes several cycles, so each thread works on several independent sums. The compiler must not see that the
// work is pointless: the ones arrive as arguments, and each sum starts from a different value, or it would keep one.
#include "kernels/common/threads.cuh"
#include "kernels/probe/workers.cuh"
#include "kernels/ptx.cuh"

namespace engine::gpu {
namespace {

constexpr int kScalarSums = 16;
constexpr int kMatrixSums = 8;

template <class T>
__global__ void __launch_bounds__(kWorkersPerBlock, kWorkerBlocksPerProcessor)
    peak_fma(T one, int rounds, Index* __restrict__ tallies) {
  T sums[kScalarSums];
#pragma unroll
  for (int i = 0; i < kScalarSums; ++i) sums[i] = i;

  // Counting and branching take issue slots from the arithmetic, so they come once in 512 instructions.
#pragma unroll 32
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < kScalarSums; ++i) sums[i] = sums[i] * one + one;
  }

  int tally = 0;
#pragma unroll
  for (int i = 0; i < kScalarSums; ++i) tally += static_cast<int>(sums[i]) - i;
  tallies[thread_in_grid()] = tally;
}

// Each is one mma.sync: C (16x8) += A (16 x kDepth) * B (kDepth x 8). kOnes is a register full of ones in its format.
struct Tf32 {
  static constexpr int kDepth = 8;
  static constexpr uint32_t kOnes = 0x3f800000;
  __device__ static void multiply(float (&c)[4], uint32_t a, uint32_t b) { mma_tf32(c, {a, a, a, a}, {b, b}); }
};

struct Fp16OnTuring {
  static constexpr int kDepth = 8;
  static constexpr uint32_t kOnes = 0x3c003c00;
  __device__ static void multiply(float (&c)[4], uint32_t a, uint32_t b) { mma_fp16_k8(c, {a, a}, {b}); }
};

struct Fp16 {
  static constexpr int kDepth = 16;
  static constexpr uint32_t kOnes = 0x3c003c00;
  __device__ static void multiply(float (&c)[4], uint32_t a, uint32_t b) { mma_fp16(c, {a, a, a, a}, {b, b}); }
};

struct Bf16 {
  static constexpr int kDepth = 16;
  static constexpr uint32_t kOnes = 0x3f803f80;
  __device__ static void multiply(float (&c)[4], uint32_t a, uint32_t b) { mma_bf16(c, {a, a, a, a}, {b, b}); }
};

template <class Mma>
__global__ void __launch_bounds__(kWorkersPerBlock, kWorkerBlocksPerProcessor)
    peak_mma(uint32_t a, uint32_t b, int rounds, Index* __restrict__ tallies) {
  float sums[kMatrixSums][4];
#pragma unroll
  for (int i = 0; i < kMatrixSums * 4; ++i) sums[i / 4][i % 4] = i;

#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < kMatrixSums; ++i) Mma::multiply(sums[i], a, b);
  }

  int tally = 0;
#pragma unroll
  for (int i = 0; i < kMatrixSums * 4; ++i) tally += static_cast<int>(sums[i / 4][i % 4]) - i;
  tallies[thread_in_grid()] = tally;
}

int rounds_of(const Call& call) { return static_cast<int>(ProbeWork::of(call)); }

template <class T>
void launch_fma(const Call& call) {
  launch(call, peak_fma<T>, fill_card(*call.target), T{1}, rounds_of(call), call.output<Index>(0));
}

template <class Mma>
void launch_mma(const Call& call) {
  launch(call, peak_mma<Mma>, fill_card(*call.target), Mma::kOnes, Mma::kOnes, rounds_of(call), call.output<Index>(0));
}

template <class T>
ArithmeticProbe fma_probe(std::string_view precision) {
  return {precision, {.op = "probe", .name = "fma", .launch = launch_fma<T>}, kScalarSums};
}

template <class Mma>
ArithmeticProbe mma_probe(std::string_view precision, std::string_view name) {
  constexpr Index kEachLane = 16 * 8 * Mma::kDepth / kWarpLanes;
  return {precision, {.op = "probe", .name = name, .launch = launch_mma<Mma>}, kMatrixSums * kEachLane};
}

}  // namespace

std::vector<ArithmeticProbe> arithmetic_probes(const Target& target) {
  std::vector<ArithmeticProbe> probes{fma_probe<double>("fp64"), fma_probe<float>("fp32")};
  if (target.compute_capability >= 80) {
    probes.push_back(mma_probe<Tf32>("tf32", "mma.sync m16n8k8"));
    probes.push_back(mma_probe<Fp16>("fp16", "mma.sync m16n8k16"));
    probes.push_back(mma_probe<Bf16>("bf16", "mma.sync m16n8k16"));
  } else if (target.compute_capability >= 75) {
    probes.push_back(mma_probe<Fp16OnTuring>("fp16", "mma.sync m16n8k8"));
  }
  return probes;
}

}  // namespace engine::gpu
