#include "tools/plan/forecast.hpp"

#include <future>

namespace engine {
namespace {

Outlook make_outlook(RunSpec spec, bool fuse, const Selector& selector, const Room& room) {
  spec.fuse = fuse;
  const RunPlan plan = plan_run(spec, selector);
  Outlook outlook{.planned_bytes = plan.planned_bytes(),
                  .needed_bytes = plan.planned_bytes() + spec.data_bytes() + room.driver_bytes,
                  .fits = room.budget.holds(plan),
                  .max_batch_size = largest_batch_size(spec, selector, room.budget),
                  .footprint = footprint_of(plan, *selector.backend().layout)};
  if (spec.net.default_width > 0) outlook.max_width = largest_width(spec, selector, room.budget);
  return outlook;
}

}  // namespace

Forecast make_forecast(const RunSpec& spec, const Selector& selector, const Selector& unfused_selector,
                       DeviceKind device, const Room& room) {
  std::future<Outlook> unfused =
      std::async(std::launch::async, [&] { return make_outlook(spec, false, unfused_selector, room); });
  return {spec,
          device,
          selector.backend().target.name,
          selector.precision(),
          room,
          make_outlook(spec, true, selector, room),
          unfused.get()};
}

}  // namespace engine
