#include "core/train/exchange.hpp"

#include <chrono>
#include <utility>
#include <vector>

namespace engine {
namespace {

class HostExchange final : public Exchange {
 public:
  HostExchange(Team& ranks, Device& device) : Exchange(ranks), device_(device) {}

  std::string_view name() const override { return "MPI"; }
  bool can_be_recorded() const override { return false; }

  void start(std::span<float> bucket, void* /*stream*/) override {
    if (device_.kind() != DeviceKind::kCpu) {
      copies_.emplace_back(bucket.data(), device_.download<float>(bucket.data(), std::ssize(bucket)));
      bucket = copies_.back().second;
    }
    timed([&] { team().start_sum(bucket); });
  }

  void advance() override {
    timed([&] { team().advance_sums(); });
  }

  void finish(void* /*stream*/) override {
    timed([&] { team().finish_sums(); });
    for (const auto& [bucket, sums] : std::exchange(copies_, {})) device_.upload<float>(bucket, sums);
  }

  double take_seconds(Index /*steps*/) override {
    return std::chrono::duration<double>(std::exchange(spent_, {})).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Work>
  void timed(const Work& work) {
    const Clock::time_point start = Clock::now();
    work();
    spent_ += Clock::now() - start;
  }

  Device& device_;
  std::vector<std::pair<float*, std::vector<float>>> copies_;  // of buckets that the host may not touch
  Clock::duration spent_{};
};

constexpr Implementation kRecordable{
    .op = "all_reduce", .name = "nccl", .launch = [](const Call& call) { call.prepared(); }};
constexpr Implementation kOnHost{
    .op = "all_reduce", .name = "mpi", .launch = kRecordable.launch, .can_be_recorded = false};

}  // namespace

std::unique_ptr<Exchange> make_host_exchange(Team& team, Device& device) {
  return std::make_unique<HostExchange>(team, device);
}

LaunchList with_exchange(LaunchList launches, std::span<const Bucket> buckets, std::byte* gradients, Exchange& exchange,
                         Device& device) {
  Call call;
  device.attach(call);
  LaunchList woven;
  const auto add = [&](std::function<void()> action) {
    call.prepared = std::move(action);
    woven.push_back({exchange.can_be_recorded() ? &kRecordable : &kOnHost, call, "all-reduce"});
  };
  auto next = buckets.begin();
  for (std::size_t index = 0; index < launches.size(); ++index) {
    woven.push_back(std::move(launches[index]));
    if (next == buckets.end()) continue;
    if (next != buckets.begin()) add([&exchange] { exchange.advance(); });
    for (; next != buckets.end() && next->ready_after == index; ++next) {
      const std::span bucket(reinterpret_cast<float*>(gradients + next->offset), next->bytes / sizeof(float));
      add([&exchange, bucket, stream = call.stream] { exchange.start(bucket, stream); });
    }
    if (next == buckets.end()) add([&exchange, stream = call.stream] { exchange.finish(stream); });
  }
  return woven;
}

}  // namespace engine
