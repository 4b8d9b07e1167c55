// setp and set. Every comparison is one of five, with its inputs swapped or its result inverted.
#include <algorithm>
#include <cmath>

#include "kernels/emulator/ptx/lanewise.hpp"

namespace engine::emulator {
namespace {

enum class Relation : u8 { kEqual, kLess, kLessOrEqual, kLessOrGreater, kOrdered };

struct Comparison {
  std::string_view name;
  Relation relation;
  bool swaps = false;
  bool inverts = false;
};

// One that ends in "u" also holds when an input is NaN.
constexpr Comparison kComparisons[] = {
    {"eq", Relation::kEqual},
    {"neu", Relation::kEqual, false, true},
    {"ne", Relation::kLessOrGreater},
    {"equ", Relation::kLessOrGreater, false, true},
    {"lt", Relation::kLess},
    {"lo", Relation::kLess},
    {"gt", Relation::kLess, true},
    {"hi", Relation::kLess, true},
    {"geu", Relation::kLess, false, true},
    {"leu", Relation::kLess, true, true},
    {"le", Relation::kLessOrEqual},
    {"ls", Relation::kLessOrEqual},
    {"ge", Relation::kLessOrEqual, true},
    {"hs", Relation::kLessOrEqual, true},
    {"gtu", Relation::kLessOrEqual, false, true},
    {"ltu", Relation::kLessOrEqual, true, true},
    {"num", Relation::kOrdered},
    {"nan", Relation::kOrdered, false, true},
};

template <class T>
Handler test_of(Relation relation) {
  if (relation == Relation::kEqual) return lanewise([](T a, T b) { return a == b; }).run;
  if (relation == Relation::kLess) return lanewise([](T a, T b) { return a < b; }).run;
  if (relation == Relation::kLessOrEqual) return lanewise([](T a, T b) { return a <= b; }).run;
  if constexpr (std::is_integral_v<T>) {
    return relation == Relation::kLessOrGreater ? lanewise([](T a, T b) { return a != b; }).run : nullptr;
  } else {
    if (relation == Relation::kOrdered) return lanewise([](T a, T b) { return !std::isunordered(a, b); }).run;
    return lanewise([](T a, T b) -> bool { return (a < b) | (a > b); }).run;
  }
}

// The bits that `set` gives for true.
u32 truth_as(Type type) {
  if (!type.is_floating()) return type.bits == 16 ? 0xffff : 0xffffffff;
  if (type == kF32) return std::bit_cast<u32>(1.0F);
  return type.kind == Type::kBfloat ? 0x3f80 : 0x3c00;
}

}  // namespace

bool decode_compare(Decoder& decoder) {
  const bool sets_predicates = decoder.name() == "setp";
  if (!sets_predicates && decoder.name() != "set") return false;
  const Type type = decoder.type(sets_predicates ? 0 : 1);
  const auto* comparison =
      std::ranges::find_if(kComparisons, [&](const auto& each) { return decoder.take(each.name); });
  if (comparison == std::end(kComparisons)) decoder.refuse();
  const Handler test = with_type<s16, u16, s32, u32, s64, u64, float, double>(
      type.is_half() ? kF32 : type, [&]<class T>(T) { return test_of<T>(comparison->relation); });
  if (test == nullptr) decoder.refuse();
  const bool flushes = type == kF32 && decoder.take("ftz");
  const Lanewise combine = combine_predicates(decoder.take_any({"and", "or", "xor"}));

  // The second result is of a pair's upper halves, or else the opposite of the first.
  const auto compare = [&](int which, Slot result) {
    std::vector<Slot> inputs{decoder.read(1, type), decoder.read(2, type)};
    for (Slot& input : inputs) {
      if (type.is_half()) input = widen_half(decoder, input, type, type.is_pair ? which : 0);
      if (flushes) input = flush_subnormal(decoder, input, kF32);
    }
    if (comparison->swaps) std::swap(inputs[0], inputs[1]);
    const Slot plain = combine.run == nullptr ? result : decoder.temporary(kPred);
    decoder.emit(test, {plain}, inputs).instruction.mode =
        ones_if<Mask>(comparison->inverts != (which == 1 && !type.is_pair));
    if (combine.run != nullptr) decoder.emit(combine.run, {result}, {plain, decoder.read(3, kPred)});
    return result;
  };
  if (sets_predicates) {
    int which = 0;
    for (const Operand& result : decoder.elements(0)) compare(which++, decoder.write(result, kPred));
    return true;
  }
  const Slot yes = decoder.constant(truth_as(decoder.type(0)));
  std::vector<Slot> results(type.is_pair ? 2 : 1);
  for (int which = 0; which < std::ssize(results); ++which) {
    results[which] = decoder.apply(kSelect32, {yes, decoder.constant(0), compare(which, decoder.temporary(kPred))});
  }
  decoder.emit(type.is_pair ? kPackHalves.run : kMove32.run, {decoder.write(0, kU32)}, results);
  return true;
}

}  // namespace engine::emulator
