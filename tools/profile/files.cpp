// A profile's JSON files.
#include <fmt/format.h>

#include "core/io/input_file.hpp"
#include "core/text.hpp"
#include "tools/bench/json.hpp"
#include "tools/profile/views.hpp"

namespace engine::profile {
namespace {

constexpr const char* kFormat = "engine-profile";
constexpr Index kMaxFileBytes = Index{64} << 20;

Json milliseconds(const std::optional<double>& seconds) { return seconds ? Json(1000 * *seconds) : Json(); }

Json describe(const Profile& profile, const KernelRow& row) {
  Json json{{"layer", row.layer},
            {"pass", row.pass},
            {"op", row.op},
            {"kernel", row.kernel},
            {"precision", to_string(row.precision)},
            {"ms", milliseconds(row.seconds)},
            {"flops", row.flops},
            {"bytes", row.bytes}};
  json.update(bench::to_json(profile.pace_of(row)));
  return json;
}

// Readers of a trace stack the slices of one track by their times, so each level has a track of its own.
enum Track : std::uint8_t { kPasses = 1, kLayers, kKernels };

Json name_track(const char* kind, int track, const std::string& name) {
  return {{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
}

// One slice for each stretch of kernels that have the same key. The format counts in microseconds; they are added up as
// whole nanoseconds, so that no slice overlaps the next.
template <class Key, class Describe>
void add_slices(Json& events, Track track, const Profile& profile, Key key, Describe describe_slice) {
  Index now = 0;
  for (auto first = profile.kernels.begin(), next = first; first != profile.kernels.end(); first = next) {
    const Index start = now;
    for (; next != profile.kernels.end() && key(*next) == key(*first); ++next)
      now += std::llround(1e9 * cost_of(*next));
    events.push_back({{"ph", "X"},
                      {"pid", 1},
                      {"tid", static_cast<int>(track)},
                      {"ts", static_cast<double>(start) / 1000},
                      {"dur", static_cast<double>(now - start) / 1000}});
    events.back().update(describe_slice(*first));
  }
}

// Not the ordered kind, whose growth copies, and so would recurse through whatever depth a file has.
using Parsed = nlohmann::json;

double amount_in(const Parsed& object, const char* key) {
  constexpr double kLargest = 1e15;
  const double amount = object.at(key).get<double>();
  if (amount < 0 || amount > kLargest) throw std::range_error(key);
  return amount;
}

Profile decode(const Parsed& json) {
  Profile profile{.title = json.at("title")};
  if (!json.at("step_ms").is_null()) profile.step = bench::Timing{.median = amount_in(json, "step_ms") / 1000};
  for (const Parsed& entry : json.at("kernels").get_ref<const Parsed::array_t&>()) {
    KernelRow& row = profile.kernels.emplace_back(KernelRow{
        .layer = entry.at("layer"), .pass = entry.at("pass"), .op = entry.at("op"), .kernel = entry.at("kernel")});
    if (profile.step) {
      row.seconds = amount_in(entry, "ms") / 1000;
      continue;
    }
    const auto count = [&](const char* key) { return static_cast<Index>(amount_in(entry.at("modelled"), key)); };
    row.counts = AccessCounts{.global_sectors = count("global_sectors"),
                              .shared_requests = count("shared_requests"),
                              .bank_conflicts = count("bank_conflicts")};
  }
  return profile;
}

}  // namespace

void write_timeline(const std::filesystem::path& path, const Profile& profile) {
  Json events{name_track("process_name", kPasses, profile.title), name_track("thread_name", kPasses, "Passes"),
              name_track("thread_name", kLayers, "Layers"), name_track("thread_name", kKernels, "Kernels")};
  add_slices(
      events, kPasses, profile, [](const KernelRow& row) { return row.pass; },
      [](const KernelRow& row) { return Json{{"name", row.pass}}; });
  add_slices(
      events, kLayers, profile, [](const KernelRow& row) { return std::pair(row.layer, row.pass); },
      [](const KernelRow& row) { return Json{{"name", row.layer}}; });
  add_slices(
      events, kKernels, profile, [](const KernelRow& row) { return &row; },
      [&](const KernelRow& row) { return Json{{"name", row.op}, {"args", describe(profile, row)}}; });
  write_json_file(path, {{"displayTimeUnit", "ms"}, {"traceEvents", events}});
}

void write_profile(const std::filesystem::path& path, const Profile& profile, const RunSpec& spec, const Device& device,
                   Precision precision) {
  const KernelRow total = total_of(profile.kernels);
  Json json{{"format", kFormat},
            {"format_version", kJsonFormatVersion},
            {"title", profile.title},
            {"net", spec.net.name},
            {"width", spec.net.default_width > 0 ? Json(spec.net_options.width) : Json()},
            {"batch_size", spec.full_batch(Split::kTrain)},
            {"device", to_string(device.kind())},
            {"device_description", device.description()},
            {"precision", to_string(precision)},
            {"limits", bench::to_json(profile.roofs)},
            {"steps", profile.step ? profile.step->trials : 1},
            {"step_ms", profile.step ? Json(1000 * profile.step->median) : Json()},
            {"kernels_ms", milliseconds(total.seconds)},
            {"flops", total.flops},
            {"bytes", total.bytes},
            {"modelled", bench::to_json(total.counts)},
            {"kernels", Json::array()}};
  for (const KernelRow& row : profile.kernels) {
    Json entry = describe(profile, row);
    entry["modelled"] = bench::to_json(row.counts);
    entry["modelled_lines"] = row.counts ? bench::to_json(by_source_line(row.counts_by_code)) : Json();
    json["kernels"].push_back(std::move(entry));
  }
  write_json_file(path, json);
}

Profile read_profile(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMaxFileBytes) {
    file.reject(
        fmt::format("it holds {}, and a profile may hold {}.", format_bytes(file.size()), format_bytes(kMaxFileBytes)));
  }
  const Parsed json = Parsed::parse(file.read<char>(0, file.size()), nullptr, false);
  if (json.is_discarded()) file.reject("it is damaged, or is not JSON in UTF-8.");
  if (!json.contains("format") || json["format"] != kFormat) {
    file.reject("it is JSON, but not what `engine profile --json` writes.");
  }
  try {
    if (amount_in(json, "format_version") > kJsonFormatVersion) file.reject("a later version of the engine wrote it.");
    return decode(json);
  } catch (const Parsed::exception& error) {
    const std::string_view what = error.what();
    file.reject(fmt::format("it is damaged: {}.", what.substr(what.find(' ') + 1)));  // less the library's own code
  } catch (const std::range_error& key) {
    file.reject(fmt::format("it is damaged: one {} is negative or far too large.", key.what()));
  }
}

}  // namespace engine::profile
