// Which problems the direct convolutions take.
#include <string>

#include "kernels/common/divisor.cuh"
#include "kernels/ops/conv/direct.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu::direct {
namespace {

// Below this, most lanes of a warp would have no channel, and the implicit GEMM is as good.
constexpr Index kMinWidth = 32;

bool is_5x5_over(const ConvSpec& spec, int side) {
  return spec.groups == 1 && spec.window == Window{.kernel = kFilterSide} && spec.input.h == side &&
         spec.input.w == side;
}

}  // namespace

Sizes sizes_of(const Problem& problem) {
  const ConvSpec& spec = problem.as<ConvOp>().spec;
  return {checked_count(spec.input.n), checked_count(padded_channels(std::max(spec.input.c, spec.channels)))};
}

Refusal supports_few_inputs(const Problem& problem, const Target& /*target*/) {
  const ConvSpec& spec = problem.as<ConvOp>().spec;
  if (is_5x5_over(spec, kImageSide) && spec.input.c == kColours && spec.channels >= kMinWidth) return {};
  return "its kernel for few inputs takes a 5x5 filter over 32x32 pixels, from 3 channels to 32 or more";
}

Refusal supports_few_outputs(const Problem& problem, const Target& /*target*/) {
  const ConvSpec& spec = problem.as<ConvOp>().spec;
  if (has_packed_argmax(problem)) return "its kernel for few outputs takes no packed argmax";
  if (is_5x5_over(spec, kWideSide) && spec.input.c >= kMinWidth && spec.channels == kOutputs) return {};
  return "its kernel for few outputs takes a 5x5 filter over 14x14 pixels, from 32 or more channels to 16";
}

Refusal supports_shared_bytes(Index bytes, const Target& target) {
  if (bytes <= target.shared_bytes_per_block) return {};
  return "it needs " + std::to_string(bytes) + " bytes of shared memory, and the " + target.name + " has " +
         std::to_string(target.shared_bytes_per_block);
}

}  // namespace engine::gpu::direct

namespace engine::gpu {

void register_direct_conv(Registry& registry) {
  direct::register_few_inputs_fprop(registry);
  direct::register_few_inputs_wgrad(registry);
  direct::register_few_outputs_fprop(registry);
  direct::register_few_outputs_wgrad(registry);
  direct::register_few_outputs_dgrad(registry);
  direct::register_chained_wgrad(registry);
}

}  // namespace engine::gpu
