#include "kernels/ladders.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "core/error.hpp"

namespace engine {
namespace {

std::string_view find_rung(const Ladder& ladder, std::string_view name, const std::string& as_typed) {
  std::vector<std::string> choices;
  for (const Rung& rung : ladder.rungs) {
    const std::string number = std::to_string(choices.size() + 1);
    if (name == number || name == std::filesystem::path(rung.file).stem()) return rung.kernel;
    choices.push_back(fmt::format("\n  {}: {}", number, rung.idea));
  }
  throw BadInput(fmt::format("--kernels {}: the {} ladder has no such rung. Choose from:{}", as_typed, ladder.name,
                             fmt::join(choices, "")));
}

}  // namespace

std::span<const Ladder> all_ladders() {
  static const Ladder ladders[] = {
      {"gemm",
       {{"linear", "1_naive", "one thread for each output", "kernels/gemm/1_naive.cu"},
        {"linear", "2_coalesced", "coalescing", "kernels/gemm/2_coalesced.cu"},
        {"linear", "3_shared_tiles", "shared-memory tiles", "kernels/gemm/3_shared_tiles.cu"},
        {"linear", "4_register_patches", "register tiles", "kernels/gemm/4_register_patches.cu"},
        {"linear", "gemm_register_tiled", "vector loads, double buffering", "kernels/gemm/5_register_tiled.cuh"},
        {"linear", "gemm_tensor_core", "tensor cores", "kernels/gemm/6_tensor_core.cuh"}}},
      {"convolution",
       {{"conv", "1_naive", "one thread for each output", "kernels/conv/1_naive.cu"},
        {"conv", "2_coalesced", "coalescing", "kernels/conv/2_coalesced.cu"},
        {"conv", "3_shared_tiles", "shared-memory tiles", "kernels/conv/3_shared_tiles.cu"},
        {"conv", "4_register_patches", "register tiles", "kernels/conv/4_register_patches.cu"},
        {"conv", "register_tiled", "vector loads, double buffering", "kernels/gemm/5_register_tiled.cuh"},
        {"conv", "tensor_core", "tensor cores", "kernels/gemm/6_tensor_core.cuh"}}},
      {"reduction",
       {{"batch_norm", "1_serial", "one thread for each sum", "kernels/norm/1_serial.cu"},
        {"batch_norm", "2_shared_tree", "a tree in shared memory", "kernels/norm/2_shared_tree.cu"},
        {"batch_norm", "3_warp_shuffles", "warp shuffles", "kernels/norm/3_warp_shuffles.cu"},
        {"batch_norm", "shifted_sums", "many blocks for each sum", "kernels/norm/4_many_blocks.cu"}}},
      {"fusion",
       {{"conv_relu_pool", "1_three_kernels", "one kernel for each op", "kernels/fusion/1_three_kernels.cu"},
        {"conv_relu_pool", "2_relu_in_pool", "ReLU inside the pooling", "kernels/fusion/2_relu_in_pool.cu"},
        {"conv_relu_pool", "register_tiled", "pooling in the epilogue", "kernels/fusion/3_pool_in_epilogue.cu"},
        {"conv_relu_pool", "tensor_core", "tensor cores", "kernels/gemm/6_tensor_core.cuh"}}},
  };
  return ladders;
}

std::optional<int> rung_number(std::string_view op, std::string_view kernel) {
  for (const Ladder& ladder : all_ladders()) {
    int number = 0;
    for (const Rung& rung : ladder.rungs) {
      ++number;
      if (rung.op == op_family(op) && rung.kernel == kernel) return number;
    }
  }
  return std::nullopt;
}

KernelSpec resolve_rungs(KernelSpec spec, bool has_cuda_kernels) {
  for (KernelOverride& rule : spec.overrides) {
    // Any other override stays as it is, since a net may have a layer called "reduction".
    if (rule.name.find_first_of("0123456789") != 0) continue;
    const std::string as_typed = rule.text();
    if (!has_cuda_kernels) {
      throw BadInput(fmt::format("--kernels {}: the ladders are CUDA kernels. Use --device gpu or emu.", as_typed));
    }
    for (const Ladder& ladder : all_ladders()) {
      const std::string_view op = ladder.rungs[0].op;
      if (rule.subject == ladder.name) rule.subject = op;
      if (op_family(rule.subject) == op) rule.name = find_rung(ladder, rule.name, as_typed);
    }
  }
  return spec;
}

}  // namespace engine
