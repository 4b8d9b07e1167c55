#include "data/images/names.hpp"

#include <bit>
#include <clocale>
#include <cwctype>

namespace engine {
namespace {

// Each of `marked` is the letter at the same place in `plain`, followed by the mark.
struct Accent {
  wchar_t mark;
  std::wstring_view marked;
  std::wstring_view plain;
};

constexpr Accent kAccents[] = {
    {0x0300, L"àèìòùǜǹѐѝḕṑẁầằềồờừỳ", L"aeiouünеиēōwâăêôơưy"},
    {0x0301, L"áéíóúýćĺńŕśźǘǵǻǽǿΐάέήίΰόύώѓќḉḗḯḱḿṍṓṕṹẃấắếốớứ", L"aeiouyclnrszügåæøϊαεηιϋουωгкçēïkmõōpũwâăêôơư"},
    {0x0302, L"âêîôûĉĝĥĵŝŵŷẑậệộ", L"aeioucghjswyzạẹọ"},
    {0x0303, L"ãñõĩũṽẫẵẽễỗỡữỹ", L"anoiuvâăeêôơưy"},
    {0x0304, L"āēīōūǖǟǡǣǭȫȭȱȳӣӯḡḹṝ", L"aeiouüäȧæǫöõȯyиуgḷṛ"},
    {0x0306, L"ăĕğĭŏŭйўӂӑӗḝặ", L"aegiouиужаеȩạ"},
    {0x0307, L"ċėġżȧȯḃḋḟḣṁṅṗṙṡṥṧṩṫẇẋẏẛ", L"cegzaobdfhmnprsśšṣtwxyſ"},
    {0x0308, L"äëïöüÿϊϋёїӓӛӝӟӥӧӫӭӱӵӹḧṏṻẅẍẗ", L"aeiouyιυеіаәжзиоөэучыhõūwxt"},
    {0x0309, L"ảẩẳẻểỉỏổởủửỷ", L"aâăeêioôơuưy"},
    {0x030A, L"åůẘẙ", L"auwy"},
    {0x030B, L"őűӳ", L"ouу"},
    {0x030C, L"čďěľňřšťžǎǐǒǔǚǧǩǯǰȟ", L"cdelnrstzaiouügkʒjh"},
    {0x030F, L"ȁȅȉȍȑȕѷ", L"aeioruѵ"},
    {0x0311, L"ȃȇȋȏȓȗ", L"aeioru"},
    {0x031B, L"ơư", L"ou"},
    {0x0323, L"ḅḍḥḳḷṃṇṛṣṭṿẉẓạẹịọợụựỵ", L"bdhklmnrstvwzaeioơuưy"},
    {0x0324, L"ṳ", L"u"},
    {0x0325, L"ḁ", L"a"},
    {0x0326, L"șț", L"st"},
    {0x0327, L"çģķļņŗşţȩḑḩ", L"cgklnrstedh"},
    {0x0328, L"ąęįųǫ", L"aeiuo"},
    {0x032D, L"ḓḙḽṋṱṷ", L"delntu"},
    {0x032E, L"ḫ", L"h"},
    {0x0330, L"ḛḭṵ", L"eiu"},
    {0x0331, L"ḇḏḵḻṉṟṯẕẖ", L"bdklnrtzh"},
    {0x3099, L"がぎぐげござじずぜぞだぢづでどばびぶべぼゔガギグゲゴザジズゼゾダヂヅデドバビブベボヴヷヸヹヺ",
     L"かきくけこさしすせそたちつてとはひふへほうカキクケコサシスセソタチツテトハヒフヘホウワヰヱヲ"},
    {0x309A, L"ぱぴぷぺぽパピプペポ", L"はひふへほハヒフヘホ"},
};

void append_decomposed(std::wstring& text, wchar_t letter) {
  // Korean syllables are numbered by their first consonant, their vowel, and their last consonant, if any.
  constexpr int kVowels = 21;
  constexpr int kEndings = 28;
  if (const int syllable = static_cast<int>(letter) - 0xAC00; syllable >= 0 && syllable < 19 * kVowels * kEndings) {
    text += static_cast<wchar_t>(0x1100 + syllable / (kVowels * kEndings));
    text += static_cast<wchar_t>(0x1161 + syllable / kEndings % kVowels);
    if (syllable % kEndings != 0) text += static_cast<wchar_t>(0x11A7 + syllable % kEndings);
    return;
  }
  for (const Accent& accent : kAccents) {
    if (const std::size_t place = accent.marked.find(letter); place != std::wstring_view::npos) {
      append_decomposed(text, accent.plain[place]);
      text += accent.mark;
      return;
    }
  }
  text += letter;
}

// The leading ones of a character's first byte count its bytes.
wchar_t take_character(std::string_view& utf8) {
  const auto first = static_cast<unsigned char>(utf8[0]);
  const std::size_t ones = std::countl_one(first);
  const std::size_t bytes = ones >= 2 && ones <= 4 && ones <= utf8.size() ? ones : 1;
  unsigned code = bytes == 1 ? first : first & 0x7FU >> bytes;
  for (const unsigned char next : utf8.substr(1, bytes - 1)) code = code << 6 | (next & 0x3F);
  utf8.remove_prefix(bytes);
  return static_cast<wchar_t>(code);
}

}  // namespace

std::wstring folded_name(std::string_view name) {
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);  // null on a system that lacks it
  std::wstring folded;
  while (!name.empty()) {
    const wchar_t letter = take_character(name);
    if (letter == L'İ') {  // whose small letter has lost the dot
      folded += L"i\u0307";
      continue;
    }
    append_decomposed(folded,
                      static_cast<wchar_t>(unicode != nullptr ? towlower_l(letter, unicode) : std::towlower(letter)));
  }
  return folded;
}

}  // namespace engine
