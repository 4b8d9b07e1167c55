#include "kernels/emulator/access_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace engine::emulator {
namespace {

std::string_view to_string(Verb verb) {
  return verb == Verb::kRead ? "reads" : verb == Verb::kAtomic ? "atomically updates" : "writes";
}

}  // namespace

void AccessMonitor::start_block(const Kernel& kernel) {
  variables_ = kernel.shared_variables;
  for (const SharedVariable& variable : variables_) std::ranges::fill(variable.bytes, std::byte{kPoison});
  doubtful_writes_.clear();
  races_.start_block();
}

std::optional<Fault> AccessMonitor::note(int thread, const Access& access) {
  const std::optional<Place> place = find(access);
  if (!place) {
    const auto stray = locate_stray(access);
    if (!stray) return std::nullopt;
    const std::string_view what = access.verb == Verb::kRead ? "read" : "write";
    return Fault{FaultKind::kOutOfBounds, fmt::format("out-of-bounds {} {}", what, *stray), access.code, nullptr,
                 access.address};
  }
  if (counting_ && access.verb != Verb::kFinishCopy) {
    counter_.record(thread % kWarpLanes, place->space, place->offset, access.bytes, access.code);
  }
  if (place->space == Space::kGlobal && !global_races_) return std::nullopt;

  const std::optional<Race> race = races_.record(thread, place->space, access);
  if (!race) return std::nullopt;
  DoubtfulWrite write{access, *place, *race, {}};
  if (access.verb != Verb::kWrite || race->rival_verb != Verb::kWrite || access.bytes > std::ssize(write.before)) {
    return describe(access, *place, *race);
  }
  std::memcpy(write.before.data(), access.address, access.bytes);
  doubtful_writes_.push_back(write);
  return std::nullopt;
}

std::optional<Fault> AccessMonitor::settle_writes() {
  for (const DoubtfulWrite& write : doubtful_writes_) {
    if (std::memcmp(write.before.data(), write.access.address, write.access.bytes) != 0) {
      return describe(write.access, write.place, write.race);
    }
  }
  doubtful_writes_.clear();
  return std::nullopt;
}

std::optional<AccessMonitor::Place> AccessMonitor::find(const Access& access) const {
  if (shared_.holds(access.address, access.bytes)) return Place{Space::kShared, access.first() - shared_.data(), {}};
  for (SharedVariable& variable : variables_) {
    const Index offset = access.first() - variable.bytes.data();
    if (offset < 0 || offset + access.bytes > std::ssize(variable.bytes)) continue;
    variable.is_used = true;
    return Place{Space::kShared, offset, variable.name};
  }
  if (const Region* region = global_.find(access.address, access.bytes)) {
    return Place{Space::kGlobal, access.first() - region->data(), {}};
  }
  return std::nullopt;
}

std::optional<std::string> AccessMonitor::locate_stray(const Access& access) const {
  for (const SharedVariable& variable : variables_) {
    const Index offset = access.first() - variable.bytes.data();
    if (offset < -SharedVariable::kMargin || offset >= std::ssize(variable.bytes) + SharedVariable::kMargin) continue;
    return describe_outside(offset, "__shared__ " + variable.name, std::ssize(variable.bytes));
  }
  if (auto place = shared_.locate(access.address)) return place;
  return global_.locate(access.address);
}

Fault AccessMonitor::describe(const Access& access, const Place& place, const Race& race) {
  std::string reason =
      fmt::format("race in {} memory: it {} byte {}{}{}", place.space == Space::kShared ? "shared" : "global",
                  to_string(access.verb), place.offset, place.name.empty() ? "" : " of ", place.name);
  if (race.rival_verb == Verb::kStartCopy) {
    reason += fmt::format(" before thread {} has waited for its cp.async to that byte", race.rival_thread);
  } else if (race.rival_thread == Race::kInAnotherBlock) {
    reason += fmt::format(", which another block {}, and blocks run in no fixed order", to_string(race.rival_verb));
  } else {
    reason += fmt::format(", which thread {} {}, with no __syncthreads() between", race.rival_thread,
                          to_string(race.rival_verb));
  }
  return {FaultKind::kRace, reason, access.code, race.rival_code, access.address};
}

}  // namespace engine::emulator
