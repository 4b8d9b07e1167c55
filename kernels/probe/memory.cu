// Passes over a buffer that is far larger than the cache. Limit: memory bandwidth.
// Neighbouring threads take neighbouring 16 bytes, so each access by a warp covers four whole cache lines.
#include "kernels/common/quad.cuh"
#include "kernels/common/threads.cuh"
#include "kernels/probe/workers.cuh"

namespace engine::gpu {
namespace {

using Words = Quad<uint32_t>;

__device__ __forceinline__ uint32_t sum_of(Words words) { return words[0] + words[1] + words[2] + words[3]; }

// Memory stays busy only if megabytes are on their way at once, so each thread starts several loads before it adds.
__global__ void __launch_bounds__(kWorkersPerBlock, kWorkerBlocksPerProcessor)
    read_words(const Words* __restrict__ source, Index count, Index* __restrict__ tallies) {
  constexpr int kLoads = 4;
  const Index workers = Index{gridDim.x} * blockDim.x;
  uint32_t sum = 0;
  Index at = thread_in_grid();
  for (; at + (kLoads - 1) * workers < count; at += kLoads * workers) {
    Words loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) loaded[i] = source[at + i * workers];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) sum += sum_of(loaded[i]);
  }
  for (; at < count; at += workers) sum += sum_of(source[at]);
  tallies[thread_in_grid()] = sum;
}

__global__ void copy_words(const Words* __restrict__ source, Index count, Words* __restrict__ destination) {
  const Index at = thread_in_grid();
  if (at < count) destination[at] = source[at];
}

Index quads_of(const Call& call) { return ProbeWork::of(call) / Index{sizeof(Words)}; }

void launch_read(const Call& call) {
  launch(call, read_words, fill_card(*call.target), call.input<Words>(0), quads_of(call), call.output<Index>(0));
}

void launch_copy(const Call& call) {
  const Index count = quads_of(call);
  launch(call, copy_words, one_thread_each(count), call.input<Words>(0), count, call.output<Words>(0));
}

}  // namespace

Implementation read_probe() { return {.op = "probe", .name = "16-byte loads", .launch = launch_read}; }
Implementation copy_probe() { return {.op = "probe", .name = "16-byte loads and stores", .launch = launch_copy}; }

}  // namespace engine::gpu
