// A finished graph becomes something that can run: a kernel for each node, and an address for each value.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/step/arena.hpp"
#include "core/step/views.hpp"

namespace engine {

struct Schedule {
  Graph graph;
  std::vector<const Implementation*> implementations;  // one for each node
  std::vector<ArenaBuffer> buffers;                    // one for each value, then one for each node's workspace
  Index arena_bytes = 0;
  // Values that lie within one another share a buffer, which counts towards the first of them to be written.
  std::vector<Place> places;  // for each value, where it is in which value's buffer
  std::set<std::size_t> idle_nodes;

  const ArenaBuffer& workspace(std::size_t node) const { return buffers.at(graph.values.size() + node); }
  // A node's least memory traffic.
  Index bytes_moved(std::size_t node) const;
};

// Selects kernels and plans memory. It needs no device.
Schedule make_schedule(Graph graph, const Selector& selector, const Views& views = {});

// Gives the device address of a binding such as "conv1.weight".
using AddressOf = std::function<std::byte*(const std::string& binding)>;

LaunchList make_launch_list(const Schedule& schedule, Device& device, std::byte* arena, const AddressOf& address_of);

std::string to_string(const Schedule& schedule);

}  // namespace engine
