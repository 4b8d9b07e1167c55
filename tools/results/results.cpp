#include "tools/results/results.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "core/io/input_file.hpp"
#include "core/text.hpp"
#include "tools/results/fields.hpp"
#include "tools/support/json_file.hpp"

namespace engine::results {
namespace {

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

template <class T>
Json encode(const T& value) {
  if constexpr (kIs<T, std::optional>) {
    return value ? encode(*value) : Json();
  } else if constexpr (kIs<T, std::vector>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(encode(item));
    return list;
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (requires { fields_of(value); }) {
    Json object;
    for_each_field(value, [&](const char* key, const auto& member) { object[key] = encode(member); });
    return object;
  } else {
    return value;
  }
}

// Not Json, which copies nested values as an object grows, and so recurses as deep as a damaged file nests.
using Parsed = nlohmann::json;

void require(bool holds, const std::string& place, std::string_view expectation) {
  if (!holds) throw BadInput(fmt::format("it is damaged: {} must be {}.", place, expectation));
}

// A key that is missing counts as null.
const Parsed& member_of(const Parsed& object, const char* key) {
  static const Parsed null;
  return object.contains(key) ? object[key] : null;
}

template <class T>
void decode(const Parsed& json, const std::string& place, T& value) {
  if constexpr (kIs<T, std::optional>) {
    if (!json.is_null()) decode(json, place, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    require(json.is_array(), place, "a list");
    for (const Parsed& item : json) {
      const std::string item_place = fmt::format("{}/{}", place, value.size());
      decode(item, item_place, value.emplace_back());
    }
  } else if constexpr (kIs<T, std::map>) {
    require(json.is_object(), place, "an object");
    for (const auto& [key, item] : json.items()) decode(item, place + "/*", value[key]);
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = names_of(value);
    const auto found = std::ranges::find(names, json.is_string() ? json.get<std::string>() : "");
    require(found != names.end(), place, fmt::format("one of: {}", fmt::join(names, ", ")));
    value = static_cast<T>(found - names.begin());
  } else if constexpr (requires { fields_of(value); }) {
    require(json.is_object(), place, "an object");
    for_each_field(value,
                   [&](const char* key, auto& member) { decode(member_of(json, key), place + '/' + key, member); });
  } else {
    if constexpr (std::is_same_v<T, std::string>) require(json.is_string(), place, "text");
    if constexpr (std::is_same_v<T, bool>) require(json.is_boolean(), place, "true or false");
    if constexpr (std::is_same_v<T, double>) require(json.is_number() && json >= 0, place, "a number, 0 or more");
    if constexpr (std::is_same_v<T, Index>) {
      require(json.is_number_unsigned() && json.get<std::uint64_t>() <= std::numeric_limits<Index>::max(), place,
              "a whole number, 0 or more");
    }
    json.get_to(value);
  }
}

Results decode_file(const Parsed& json) {
  if (!json.is_object() || member_of(json, "format") != kFormat) {
    throw BadInput("it is JSON, but not the results.json that `engine sweep` writes.");
  }
  Index version = 0;
  decode(member_of(json, "format_version"), "/format_version", version);
  require(version > 0, "/format_version", "above 0");
  if (version > kFormatVersion) {
    throw BadInput(fmt::format("a later version of the engine wrote it, in format {}. This one reads up to format {}.",
                               version, kFormatVersion));
  }
  Results results;
  decode(json, "", results);
  for (Index index = 0; const Configuration& each : results.configurations) {
    require(each.outcome == Outcome::kDone ? each.timing && each.timing->seconds > 0 : !each.timing,
            fmt::format("/configurations/{}/timing", index++), "a time above 0 if the outcome is done, and else null");
  }
  return results;
}

}  // namespace

Results read_results(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMaxFileBytes) {
    file.reject(fmt::format("it holds {}, and a results file may hold {}.", format_bytes(file.size()),
                            format_bytes(kMaxFileBytes)));
  }
  try {
    return decode_file(Parsed::parse(file.read<char>(0, file.size())));
  } catch (const Parsed::parse_error& error) {
    file.reject(fmt::format("it is damaged, or is not a results.json in UTF-8: it stops being JSON at byte {} of {}.",
                            std::min(static_cast<Index>(error.byte), file.size()), file.size()));
  } catch (const Parsed::out_of_range&) {
    file.reject("it is damaged: one of its numbers is too large.");
  } catch (const BadInput& problem) {
    file.reject(problem.what());
  }
}

Json to_json(const Results& results) {
  Json json{{"format", kFormat}, {"format_version", kFormatVersion}};
  json.update(encode(results));
  return json;
}

void write_results(const std::filesystem::path& path, const Results& results) {
  write_json_file(path, to_json(results));
}

}  // namespace engine::results
