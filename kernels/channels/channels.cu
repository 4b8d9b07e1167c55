// Concat, slice and shuffle. They differ only in where an output channel comes from, so they share one kernel.
#include "core/ops/channels.hpp"
#include "kernels/common/band.cuh"
#include "kernels/registry.cuh"

namespace engine::gpu {
namespace {

// One channel of an input.
template <class T>
struct Origin {
  const T* data = nullptr;  // at the first pixel; null for a channel of zeros
  int pitch = 0;
  bool starts_quad = false;  // whether the next three output channels follow it, within one aligned quad
};

// Inputs laid along the output's channels. A slice is a single one, which may overhang either end.
template <class T, int Capacity>
struct Parts {
  struct Part {
    const T* data;
    int first;  // the output channel at which it starts
    int channels;
  };
  Part parts[Capacity];  // those not in use have no channels

  __device__ __forceinline__ Origin<T> operator()(int channel) const {
    Origin<T> origin;
#pragma unroll
    for (int index = 0; index < Capacity; ++index) {
      const Part part = parts[index];
      const int own = channel - part.first;
      if (own < 0 || own >= part.channels) continue;
      origin = {part.data + own, static_cast<int>(padded_channels(part.channels)),
                own % kQuad == 0 && own + kQuad <= part.channels};
    }
    return origin;
  }
};

// Shuffle::source_channel, without its divisions.
template <class T>
struct Dealt {
  const T* data;
  int pitch;
  Divisor groups;
  int group_size;

  __device__ __forceinline__ Origin<T> operator()(int channel) const {
    const auto [place, group] = groups.divide(channel);
    return {data + group * group_size + place, pitch};
  }
};

// Each thread looks up its four channels once, then copies them for a few pixels: with one load where they lie
// together, and with four where they do not.
// Limit: memory bandwidth. Narrow loads add to the traffic in L1 only, because neighbours use the rest of each line.
template <class T, class Lookup>
__global__ void gather_channels(const Lookup lookup, T* __restrict__ y, const PixelRows rows) {
  const int channel = band_channel();
  if (channel >= rows.pitch) return;
  Origin<T> origins[kQuad];
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (channel + i < rows.channels) origins[i] = lookup(channel + i);
  }
  const bool together = origins[0].starts_quad && channel + kQuad <= rows.channels;

#pragma unroll 4
  for (int pixel = first_turn(); pixel < rows.pixels; pixel += turn_step()) {
    Quad<T> quad = {};
    if (together) {
      quad = load_stored(origins[0].data + Index{pixel} * origins[0].pitch);
    } else {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        if (origins[i].data != nullptr) quad[i] = origins[i].data[Index{pixel} * origins[i].pitch];
      }
    }
    store(y + rows.offset(pixel, channel), quad);
  }
}

template <class T, class Lookup>
void launch_gather(const Call& call, const Lookup& lookup) {
  const PixelRows rows(call.problem.outputs[0].shape);
  launch(call, gather_channels<T, Lookup>, streaming_grid(rows), lookup, call.output<T>(0), rows);
}

template <class T>
void launch_concat(const Call& call) {
  Parts<T, Concat::kMaxInputs> lookup = {};
  int first = 0;
  for (std::size_t index = 0; index < call.inputs.size(); ++index) {
    const int channels = checked_count(call.problem.inputs[index].shape.c);
    lookup.parts[index] = {call.input<T>(index), first, channels};
    first += channels;
  }
  launch_gather<T>(call, lookup);
}

template <class T>
void launch_slice(const Call& call) {
  const int first = checked_count(-call.problem.as<Slice>().first);
  launch_gather<T>(call, Parts<T, 1>{{{call.input<T>(0), first, checked_count(call.problem.inputs[0].shape.c)}}});
}

template <class T>
void launch_shuffle(const Call& call) {
  const PixelRows rows(call.problem.inputs[0].shape);
  const Divisor groups(call.problem.as<Shuffle>().groups);
  launch_gather<T>(call, Dealt<T>{call.input<T>(0), rows.pitch, groups, rows.channels / groups.value()});
}

}  // namespace

void register_channels(Registry& registry) {
  for_each_storage(registry, [&]<class T>(T) {
    registry.push_back(Implementation{.op = "concat", .name = "gather", .launch = launch_concat<T>});
    registry.push_back(Implementation{.op = "slice", .name = "gather", .launch = launch_slice<T>});
    registry.push_back(Implementation{.op = "shuffle", .name = "gather", .launch = launch_shuffle<T>});
  });
}

}  // namespace engine::gpu
