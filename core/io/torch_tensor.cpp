#include "core/io/torch_tensor.hpp"

#include <array>
#include <cmath>

namespace engine {
namespace {

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <class T>
float load_as_float(const char* bytes) {
  return static_cast<float>(load<T>(bytes));
}

float load_half(const char* bytes) {
  const auto bits = load<std::uint16_t>(bytes);
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

float load_bfloat16(const char* bytes) { return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(bytes)} << 16); }

struct ElementType {
  std::string_view storage;
  Index bytes;
  float (*load)(const char*);
};

constexpr ElementType kFloat{"torch.FloatStorage", 4, load_as_float<float>};
constexpr ElementType kDouble{"torch.DoubleStorage", 8, load_as_float<double>};
constexpr ElementType kHalf{"torch.HalfStorage", 2, load_half};
constexpr ElementType kBfloat16{"torch.BFloat16Storage", 2, load_bfloat16};
constexpr ElementType kLong{"torch.LongStorage", 8, load_as_float<Index>};

ElementType element_type(std::string_view storage) {
  for (const ElementType& type : {kFloat, kDouble, kHalf, kBfloat16, kLong}) {
    if (type.storage == storage) return type;
  }
  throw BadInput("it is damaged: a storage has no element type.");
}

void require(bool holds, std::string_view problem) {
  if (!holds) throw BadInput(std::string(problem));
}

// (storage, offset, shape, strides, requires_grad, hooks[, flags]). A Parameter wraps a tensor.
const PickleValue& tensor_arguments(const PickleValue& value) {
  const PickleValue& tensor = value.is_object(kRebuildParameter) ? value.arguments()[0] : value;
  require(tensor.is_object(kRebuildTensor), "it is not a tensor.");
  return tensor.arguments();
}

std::vector<Index> read_sizes(const PickleValue& tuple) {
  if (tuple.as_sequence().size() > kMaxDimensions) {
    throw BadInput(fmt::format("it is past the limit of {} dimensions.", kMaxDimensions));
  }
  std::vector<Index> sizes;
  for (const PickleValue* item : tuple.items) {
    sizes.push_back(item->as_integer());
    require(sizes.back() >= 0, "it has a negative size or stride.");
  }
  return sizes;
}

}  // namespace

const PickleRules& torch_pickle_rules() {
  static constexpr std::array kGlobals{std::string_view("collections.OrderedDict"),
                                       kRebuildTensor,
                                       kRebuildParameter,
                                       kFloat.storage,
                                       kDouble.storage,
                                       kHalf.storage,
                                       kBfloat16.storage,
                                       kLong.storage};
  static constexpr PickleRules kRules{kGlobals,
                                      "It reads tensors, numbers and dicts, but not a whole pickled model. In PyTorch, "
                                      "save the weights alone with torch.save(model.state_dict(), FILE)."};
  return kRules;
}

// ("storage", type, key, device, size). The device says only where the tensor was: the bytes are the same.
TorchStorage::TorchStorage(const PickleValue& reference) {
  require(reference.kind == PickleValue::Kind::kExternal, "it is damaged: a tensor has no storage.");
  const PickleValue& id = *reference.items[0];
  type = id[1].text;
  key = id[2].as_text();
  require(key.size() <= 64, "it is damaged: a storage's key is too long.");
}

Index TorchStorage::element_bytes() const { return element_type(type).bytes; }

bool TorchTensor::is_tensor(const PickleValue& value) {
  return value.is_object(kRebuildTensor) || value.is_object(kRebuildParameter);
}

TorchTensor::TorchTensor(const PickleValue& value) : storage_(tensor_arguments(value)[0]) {
  const PickleValue& arguments = tensor_arguments(value);
  last_ = offset_ = arguments[1].as_integer();
  shape_ = read_sizes(arguments[2]);
  strides_ = read_sizes(arguments[3]);
  require(offset_ >= 0 && shape_.size() == strides_.size(), "its offset or its strides are damaged.");
  require(arguments.items.size() < 7 || arguments[6].items.empty(),
          "it is a negated or conjugated view. Save it again after .clone().");
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    Index reach = 0;
    require(!__builtin_mul_overflow(elements_, shape_[axis], &elements_) &&
                !__builtin_mul_overflow(std::max<Index>(shape_[axis] - 1, 0), strides_[axis], &reach) &&
                !__builtin_add_overflow(last_, reach, &last_),
            "it is impossibly large.");
  }
}

HostTensor TorchTensor::gather(std::string_view storage_bytes) const {
  const ElementType type = element_type(storage_.type);
  require(elements_ == 0 || last_ < std::ssize(storage_bytes) / type.bytes, "it reaches past the end of its storage.");
  if (type.storage == kLong.storage && shape_.empty()) {
    return {.count = load<Index>(&storage_bytes[offset_ * type.bytes])};
  }

  HostTensor tensor{shape_, std::vector<float>(elements_)};
  std::vector<Index> position(shape_.size());
  Index source = offset_;
  for (float& value : tensor.values) {
    value = type.load(&storage_bytes[source * type.bytes]);
    // Counts like an odometer, with the last axis fastest.
    for (Index axis = std::ssize(shape_) - 1; axis >= 0; --axis) {
      if (++position[axis] < shape_[axis]) {
        source += strides_[axis];
        break;
      }
      source -= (shape_[axis] - 1) * strides_[axis];
      position[axis] = 0;
    }
  }
  return tensor;
}

}  // namespace engine
