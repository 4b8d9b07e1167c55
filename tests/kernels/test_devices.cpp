#include <doctest/doctest.h>

#include "core/error.hpp"
#include "kernels/devices.hpp"
#include "kernels/diagnosis.hpp"

namespace engine {
namespace {

using doctest::Contains;

doctest::String diagnosis(const gpu::Installation& installation, int index = 0) {
  return gpu::diagnose(installation, index).value_or("usable").c_str();
}

TEST_CASE("cards are found in any letter case") {
  CHECK(find_card("H100").target.compute_capability == 90);
  CHECK_THROWS_WITH_AS(find_card("h1000"), Contains("--target h1000"), BadInput);
}

TEST_CASE("each reason that a GPU cannot be used has its own message") {
  const std::string insufficient = "CUDA driver version is insufficient for CUDA runtime version";
  CHECK(diagnosis({13000, 0, insufficient}) == Contains("no NVIDIA driver"));
  CHECK(diagnosis({13000, 11060, insufficient}) == Contains("supports CUDA 11.6, and this program needs CUDA 13.0"));
  CHECK(diagnosis({13000, 13000, "unknown error"}) == Contains("could not start: unknown error"));
  CHECK(diagnosis({13000, 13000, "", 0}) == Contains("found no GPU"));
  CHECK(diagnosis({13000, 13000, "", 2}, 2) == Contains("gpu:2 does not exist: the last GPU here is gpu:1"));
  CHECK(diagnosis({13000, 13000, "", 2}, 1) == "usable");
  CHECK(diagnosis({12080, 12020, "", 1}) == "usable");
}

TEST_CASE("an unsupported card is told how to build for itself") {
  CHECK(
      gpu::explain_unsupported_card("GTX 1060", 61, 13000).ends_with("Toolkit 12 and -DCMAKE_CUDA_ARCHITECTURES=61."));
  CHECK(gpu::explain_unsupported_card("T4", 75, 13000).ends_with("again with -DCMAKE_CUDA_ARCHITECTURES=75."));
}

TEST_CASE("a GPU that is not there is unavailable, on any machine") { CHECK_THROWS_AS(make_gpu(9999), Unavailable); }

}  // namespace
}  // namespace engine
