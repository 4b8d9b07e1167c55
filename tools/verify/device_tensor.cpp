#include "tools/verify/device_tensor.hpp"

namespace engine {

Buffer poisoned_buffer(Device& device, Index bytes) {
  Buffer buffer = device.allocate(bytes);
  if (bytes > 0) device.upload<std::uint8_t>(buffer.get(), std::vector<std::uint8_t>(bytes, 0xff));
  return buffer;
}

DeviceTensor::DeviceTensor(Device& device, const TensorType& type)
    : device_(&device),
      layout_(device.backend().layout),
      type_(type),
      buffer_(poisoned_buffer(device, layout_->bytes(type))) {}

DeviceTensor::DeviceTensor(Device& device, const TensorType& type, const Array& values) : DeviceTensor(device, type) {
  const Array packed = layout_->pack<double>(type, values);
  with_element_type(type.dtype,
                    [&]<class T>(T) { device.upload<T>(data(), std::vector<T>(packed.begin(), packed.end())); });
}

Array DeviceTensor::stored() const {
  return with_element_type(type_.dtype, [&]<class T>(T) {
    const std::vector<T> host = device_->download<T>(data(), layout_->elements(type_));
    return Array(host.begin(), host.end());
  });
}

Array DeviceTensor::read() const { return layout_->unpack<double>(type_, stored()); }

bool DeviceTensor::padding_is_zero() const {
  const Array values = stored();
  const Shape padded = layout_->padded(type_);
  for (Index n = 0; n < padded.n; ++n) {
    for (Index c = n < type_.shape.n ? type_.shape.c : 0; c < padded.c; ++c) {
      for (Index pixel = 0; pixel < padded.h * padded.w; ++pixel) {
        if (values[layout_->offset(type_, n, c, pixel / padded.w, pixel % padded.w)] != 0) return false;
      }
    }
  }
  return true;
}

}  // namespace engine
