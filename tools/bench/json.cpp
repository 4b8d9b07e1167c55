#include "tools/bench/json.hpp"

#include <array>

#include "kernels/ladders.hpp"

namespace engine::bench {
namespace {

Json to_json(const Measurement& entry, const Problem& problem, const std::optional<Roofs>& roofs) {
  constexpr std::array kOutcomes{"right", "wrong", "refused"};
  const Implementation& kernel = *entry.implementation;
  const std::optional<Timing>& timing = entry.timing;
  const auto milliseconds = [&](double Timing::* seconds) { return timing ? Json(1000 * (*timing.*seconds)) : Json(); };
  Json json{{"kernel", kernel.name},
            {"precision", to_string(kernel.precision)},
            {"rung", or_null(rung_number(kernel.op, kernel.name))},
            {"default", entry.is_default},
            {"outcome", kOutcomes.at(static_cast<std::size_t>(entry.outcome))},
            {"reason", entry.reason.empty() ? Json() : Json(entry.reason)},
            {"ms", milliseconds(&Timing::median)},
            {"spread_ms", milliseconds(&Timing::spread)},
            {"fastest_ms", milliseconds(&Timing::fastest)},
            {"slowest_ms", milliseconds(&Timing::slowest)},
            {"trials", timing ? timing->trials : 0}};
  std::optional<Pace> pace;
  if (timing && roofs) {
    pace = pace_of(problem.op->flops(problem.inputs), problem.op->bytes(problem.inputs), timing->median,
                   kernel.precision, *roofs);
  }
  json.update(bench::to_json(pace));
  json["modelled"] = bench::to_json(entry.counts);
  json["modelled_lines"] = entry.counts ? bench::to_json(by_source_line(entry.counts_by_code)) : Json();
  return json;
}

}  // namespace

Json to_json(const std::optional<Roofs>& roofs) {
  if (!roofs) return {};
  return {{"fp32_flops_per_second", roofs->fp32_flops_per_second},
          {"tf32_flops_per_second", or_null(roofs->tf32_flops_per_second)},
          {"fp16_flops_per_second", or_null(roofs->fp16_flops_per_second)},
          {"bf16_flops_per_second", or_null(roofs->bf16_flops_per_second)},
          {"bytes_per_second", roofs->bytes_per_second},
          {"launch_seconds", roofs->launch_seconds},
          {"share_of_cores", or_null(roofs->share_of_cores)}};
}

Json to_json(const std::optional<AccessCounts>& counts) {
  if (!counts) return {};
  return {{"transactions", transactions(*counts)},
          {"global_requests", counts->global_requests},
          {"global_sectors", counts->global_sectors},
          {"least_global_sectors", counts->least_global_sectors},
          {"shared_requests", counts->shared_requests},
          {"bank_conflicts", counts->bank_conflicts},
          {"barriers", counts->barriers},
          {"warp_instructions", counts->warp_instructions},
          {"tensor_instructions", counts->tensor_instructions},
          {"active_lanes", counts->active_lanes()},
          {"constant_replays", counts->constant_replays}};
}

Json to_json(const std::vector<LineCounts>& lines) {
  Json list = Json::array();
  for (const LineCounts& line : lines) {
    list.push_back({{"file", line.file}, {"line", line.line}});
    list.back().update(to_json(std::optional(line.counts)));
  }
  return list;
}

Json to_json(const std::optional<Pace>& pace) {
  return {{"flops_per_second", pace ? Json(pace->flops_per_second) : Json()},
          {"bytes_per_second", pace ? Json(pace->bytes_per_second) : Json()},
          {"bound", pace ? Json(to_string(pace->bound)) : Json()},
          {"share_of_limit", pace ? Json(pace->share) : Json()}};
}

Json to_json(const Contest& contest, const std::vector<std::string>& layers, const std::optional<Roofs>& roofs) {
  const Problem& problem = contest.problem;
  Json json{{"op", problem.op->name()},
            {"problem", describe(problem)},
            {"layers", layers},
            {"flops", problem.op->flops(problem.inputs)},
            {"bytes", problem.op->bytes(problem.inputs)},
            {"kernels", Json::array()}};
  for (const Measurement& entry : contest.ranking) json["kernels"].push_back(to_json(entry, problem, roofs));
  return json;
}

}  // namespace engine::bench
