// Floating-point arithmetic. An approximate instruction gives the host's result, which may differ from a card's in its
// last bits.
#include <cfenv>
#include <cmath>
#include <limits>

#include "kernels/emulator/ptx/lanewise.hpp"

namespace engine::emulator {
namespace {

// The other input wins over NaN, and -0 is less than +0.
template <class T>
T least(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
  const auto either = std::bit_cast<T>(std::bit_cast<Bits>(a) | std::bit_cast<Bits>(b));
  return choose(a == b, either, choose(a < b, a, choose(std::isnan(b), a, b)));
}

// This is most of what kernels do, and it is a call to the C library unless the host's own instruction is asked for.
#if defined(__x86_64__) && !defined(__FMA__)
[[gnu::target_clones("fma", "default")]]
#endif
void multiply_add(const Instruction& instruction, Warp& warp, Mask lanes) {
  const float* a = warp.row<float>(instruction.operands[1]);
  const float* b = warp.row<float>(instruction.operands[2]);
  const float* c = warp.row<float>(instruction.operands[3]);
  set_row<float>(warp, instruction.operands[0], lanes,
                 [&](int lane) { return canonical(std::fma(a[lane], b[lane], c[lane])); });
}

template <class T>
Lanewise formula_for(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "add") return lanewise([](T a, T b) { return canonical(a + b); });
  if (name == "sub") return lanewise([](T a, T b) { return canonical(a - b); });
  if (name == "mul") return lanewise([](T a, T b) { return canonical(a * b); });
  if (name == "div") return lanewise([](T a, T b) { return canonical(a / b); });
  if (name == "neg") return lanewise([](T a) { return -a; });
  if (name == "abs") return lanewise([](T a) { return std::abs(a); });
  if (name == "copysign") return lanewise([](T a, T b) { return std::copysign(b, a); });
  if (name == "rcp") return lanewise([](T a) { return canonical(1 / a); });
  if (name == "sqrt") return lanewise([](T a) { return canonical(std::sqrt(a)); });
  if (name == "rsqrt") return lanewise([](T a) { return canonical(1 / std::sqrt(a)); });
  if (name == "min" || name == "max") {
    if (!decoder.take("NaN")) {
      return name == "min" ? lanewise([](T a, T b) { return least(a, b); })
                           : lanewise([](T a, T b) { return -least(-a, -b); });
    }
    return name == "min"
               ? lanewise([](T a, T b) { return choose(std::isunordered(a, b), canonical(a + b), least(a, b)); })
               : lanewise([](T a, T b) { return choose(std::isunordered(a, b), canonical(a + b), -least(-a, -b)); });
  }
  if constexpr (std::is_same_v<T, float>) {
    if (name == "fma" || name == "mad") return {multiply_add, kF32, {kF32, kF32, kF32}, 3};
    if (name == "ex2") return lanewise([](T a) { return std::exp2(a); });
    if (name == "lg2") return lanewise([](T a) { return std::log2(a); });
    if (name == "sin") return lanewise([](T a) { return std::sin(a); });
    if (name == "cos") return lanewise([](T a) { return std::cos(a); });
    if (name == "tanh") return lanewise([](T a) { return std::tanh(a); });
  } else {
    if (name == "fma" || name == "mad") return lanewise([](T a, T b, T c) { return std::fma(a, b, c); });
  }
  return {};
}

void set_rounding(const Instruction& instruction, Warp& /*warp*/, Mask /*lanes*/) {
  std::fesetround(static_cast<int>(instruction.mode));
}

void decode_test(Decoder& decoder) {
  const std::string_view test = decoder.take_any({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  decoder.compute(with_type<float, double>(decoder.type(), [&]<class T>(T) {
    if (test == "finite") return lanewise([](T a) { return std::isfinite(a); });
    if (test == "infinite") return lanewise([](T a) { return std::isinf(a); });
    if (test == "number") return lanewise([](T a) { return !std::isnan(a); });
    if (test == "notanumber") return lanewise([](T a) { return std::isnan(a); });
    if (test == "normal") return lanewise([](T a) { return std::isnormal(a) || a == 0; });
    return lanewise([](T a) { return std::fpclassify(a) == FP_SUBNORMAL; });
  }));
}

void decode_wide(Decoder& decoder) {
  const Type type = decoder.type();
  const Lanewise formula = with_type<float, double>(type, [&]<class T>(T) { return formula_for<T>(decoder); });
  if (formula.run == nullptr || decoder.operand_count() != 1 + formula.input_count) decoder.refuse();
  const bool flushes = decoder.take("ftz");
  const bool saturates = decoder.take("sat");
  std::vector<Slot> inputs;
  for (std::size_t at = 1; at < decoder.operand_count(); ++at) {
    inputs.push_back(flushes ? flush_subnormal(decoder, decoder.read(at, type), type) : decoder.read(at, type));
  }
  Slot result = flushes || saturates ? decoder.temporary(type) : decoder.write(0, type);
  emit_rounded(decoder, formula, result, inputs);
  if (flushes) result = flush_subnormal(decoder, result, type);
  if (saturates) result = saturate(decoder, result, type);
  if (flushes || saturates) decoder.emit(type == kF64 ? kMove64.run : kMove32.run, {decoder.write(0, type)}, {result});
}

// A float is wide enough that rounding twice changes no sum or product of halves. A multiply-add needs a double.
void decode_half(Decoder& decoder) {
  const Type type = decoder.type();
  const Lanewise formula = decoder.name() == "fma"
                               ? lanewise([](float a, float b, float c) { return double{a} * b + c; })
                               : formula_for<float>(decoder);
  if (formula.run == nullptr || decoder.operand_count() != 1 + formula.input_count) decoder.refuse();
  decoder.take("rn");
  if (type.kind == Type::kBfloat && decoder.name() == "ex2") decoder.take("ftz");
  const std::string_view clamp = decoder.take_any({"sat", "relu"});
  std::vector<Slot> halves;
  for (int half = 0; half < (type.is_pair ? 2 : 1); ++half) {
    std::vector<Slot> inputs;
    for (std::size_t at = 1; at < decoder.operand_count(); ++at) {
      inputs.push_back(widen_half(decoder, decoder.read(at, kU32), type, half));
    }
    Slot result = round_to_half(decoder, decoder.apply(formula, inputs), formula.result, type);
    if (!clamp.empty()) {
      const Slot wide = widen_half(decoder, result, type);
      result =
          round_to_half(decoder, clamp == "sat" ? saturate(decoder, wide, kF32) : rectify(decoder, wide), kF32, type);
    }
    halves.push_back(result);
  }
  decoder.emit(type.is_pair ? kPackHalves.run : kMove32.run, {decoder.write(0, kU32)}, halves);
}

}  // namespace

Slot flush_subnormal(Decoder& decoder, Slot value, Type type) {
  const Lanewise flush = with_type<float, double>(type, []<class T>(T) {
    return lanewise([](T a) { return choose(std::abs(a) < std::numeric_limits<T>::min(), std::copysign(T{0}, a), a); });
  });
  return flush.run == nullptr ? value : decoder.apply(flush, {value});
}

Slot saturate(Decoder& decoder, Slot value, Type type) {
  const Lanewise clamp = with_type<float, double>(
      type, []<class T>(T) { return lanewise([](T a) { return choose(a > 0, choose(a < 1, a, T{1}), T{0}); }); });
  return decoder.apply(clamp, {value});
}

Slot rectify(Decoder& decoder, Slot value) {
  return decoder.apply(lanewise([](float a) { return choose(a <= 0, 0.0F, a); }), {value});
}

void emit_rounded(Decoder& decoder, const Lanewise& operation, Slot result, const std::vector<Slot>& inputs) {
  const std::string_view rounding = decoder.take_any({"rn", "rz", "rm", "rp"});
  const bool is_directed = !rounding.empty() && rounding != "rn";
  if (is_directed) {
    decoder.emit(set_rounding).instruction.mode =
        rounding == "rz" ? FE_TOWARDZERO : (rounding == "rm" ? FE_DOWNWARD : FE_UPWARD);
  }
  decoder.emit(operation.run, {result}, inputs);
  if (is_directed) decoder.emit(set_rounding).instruction.mode = FE_TONEAREST;
}

bool decode_floating(Decoder& decoder) {
  if (!decoder.type().is_floating()) return false;
  decoder.take_any({"approx", "full"});
  if (decoder.name() == "testp") {
    decode_test(decoder);
  } else {
    (decoder.type().is_half() ? decode_half : decode_wide)(decoder);
  }
  return true;
}

}  // namespace engine::emulator
