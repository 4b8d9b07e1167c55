// A check of every output against float64 that stays quick at a net's real shapes.
//
// The reference would take minutes over a whole batch. So the batch is dealt at random from a few distinct images, the
// reference computes only those, and each image of the result is compared with the one that it copies. A weight
// gradient counts each of the few as often as it was dealt. Inputs are sixteenths, which keeps long sums exact.
#pragma once

#include <cstdint>

#include "core/device/device.hpp"
#include "tools/verify/reference.hpp"

namespace engine {

class LargeCase {
 public:
  // Allocates the tensors and runs the reference. Throws OutOfMemory before it does either.
  LargeCase(Device& device, Problem problem);

  Index distinct_images() const { return distinct_; }

  // A launch on fresh inputs, with outputs and workspace of NaN. It is good until the next call.
  Launch prepare(const Implementation& implementation);

  // After that launch has run once: the first thing that is wrong, or nothing.
  std::string fault(const Implementation& implementation) const;

 private:
  using Bytes = std::vector<std::uint8_t>;

  bool repeats(const TensorType& type) const;
  Problem distinct_part() const;
  // Calls visit(position, offset in storage, value) over the padded shape.
  template <class Visit>
  void for_each_stored(const TensorType& type, const Array& values, Visit visit) const;
  Bytes pack(const TensorType& type, const Array& values) const;
  std::string difference(const TensorType& type, const Bytes& actual, const Array& expected, double tolerance) const;

  Device& device_;
  const Layout& layout_;
  Problem problem_;
  Index distinct_;
  std::vector<Index> image_at_;  // for each place in the batch; empty when all are distinct
  std::vector<Bytes> packed_inputs_;
  Arrays updated_inputs_;  // empty for each that the op leaves alone
  Arrays expected_outputs_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  Buffer workspace_;
};

}  // namespace engine
