#include "kernels/emulator/ptx/flow.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <queue>
#include <ranges>
#include <utility>

namespace engine::emulator {
namespace {

using Numbers = std::vector<std::uint32_t>;

struct Node {
  BasicBlock block;
  Numbers successors;  // the next block, and then the targets
  bool polls = false;

  std::uint32_t last() const { return block.end + (block.exit == Exit::kNext ? 0 : 1); }
};

std::vector<Node> split_into_blocks(const std::vector<Draft>& drafts) {
  std::vector<bool> starts(drafts.size() + 1);
  bool has_whole_warp = false;
  for (const Draft& draft : drafts) {
    for (const std::uint32_t target : draft.targets) starts[target] = true;
  }
  std::vector<Node> nodes;
  Numbers node_of(drafts.size());
  for (std::uint32_t at = 0; at < drafts.size(); ++at) {
    const Draft& draft = drafts[at];
    if (at == 0 || starts[at] || (draft.needs_whole_warp && !has_whole_warp)) {
      has_whole_warp = draft.needs_whole_warp;
      nodes.push_back({{.first = at, .needs_whole_warp = has_whole_warp}});
    }
    node_of[at] = nodes.size() - 1;
    nodes.back().block.exit = draft.exit;
    nodes.back().block.end = draft.exit == Exit::kNext ? at + 1 : at;
    nodes.back().polls |= draft.polls;
    if (draft.exit != Exit::kNext) starts[at + 1] = true;
  }
  for (std::uint32_t number = 0; number < nodes.size(); ++number) {
    Node& node = nodes[number];
    const Draft& last = drafts[node.last() - 1];
    const bool leaves = last.exit == Exit::kReturn || last.exit == Exit::kExit || !last.targets.empty();
    if (!leaves || last.instruction.guard != kNoSlot) node.successors.push_back(number + 1);
    for (const std::uint32_t target : last.targets) node.successors.push_back(node_of[target]);
  }
  return nodes;
}

// Of a warp's lanes, those in the earliest block run first. They meet again as soon as they can if each block comes
// after all that lead to it, and a loop's blocks stay together. nvcc's own order is not always so.
class BlockOrder {
 public:
  explicit BlockOrder(std::vector<Node>& nodes) : nodes_(nodes), visit_(nodes.size()) { append({0}); }

  const Numbers& order() const { return order_; }

 private:
  static constexpr std::uint32_t kDone = std::numeric_limits<std::uint32_t>::max();

  // Orders the unvisited blocks that the roots lead to. A strongly connected component of them is a loop.
  void append(const Numbers& roots) {
    std::vector<Numbers> components;
    for (const std::uint32_t root : roots) {
      if (visit_[root] == 0) find_components(root, components);
    }
    for (const Numbers& component : std::views::reverse(components)) {
      const std::uint32_t top = component.front();
      order_.push_back(top);
      if (component.size() > 1 || std::ranges::count(nodes_[top].successors, top) > 0) append_loop(component);
    }
  }

  // Every way back to the top goes through one new block at the end, where the lanes wait for each other.
  void append_loop(const Numbers& loop) {
    const std::uint32_t top = loop.front();
    const auto end = static_cast<std::uint32_t>(nodes_.size());
    Node latch{.block = {.ends_loop = true}, .successors = {top}};
    for (const std::uint32_t number : loop) {
      Node& node = nodes_[number];
      if (std::ranges::count(node.successors, top) > 0) latch.block.first = latch.block.end = node.last() - 1;
      std::ranges::replace(node.successors, top, end);
      latch.block.may_spin |= node.polls;
      if (number != top) visit_[number] = 0;
    }
    nodes_.push_back(latch);
    visit_.push_back(kDone);
    append(Numbers(nodes_[top].successors));
    order_.push_back(end);
  }

  // Tarjan's algorithm. Each component begins with the block through which it was entered.
  std::uint32_t find_components(std::uint32_t number, std::vector<Numbers>& components) {
    const std::uint32_t own = visit_[number] = ++clock_;
    const auto depth = std::ssize(stack_);
    std::uint32_t earliest = own;
    stack_.push_back(number);
    for (const std::uint32_t next : std::views::reverse(nodes_[number].successors)) {
      earliest = std::min(earliest, visit_[next] == 0 ? find_components(next, components) : visit_[next]);
    }
    if (earliest < own) return earliest;
    for (const std::uint32_t member : components.emplace_back(stack_.begin() + depth, stack_.end())) {
      visit_[member] = kDone;
    }
    stack_.resize(depth);
    return kDone;
  }

  std::vector<Node>& nodes_;
  Numbers visit_;
  Numbers stack_;
  Numbers order_;
  std::uint32_t clock_ = 0;
};

std::vector<Node> put_in_order(std::vector<Node> nodes) {
  const Numbers order = BlockOrder(nodes).order();
  Numbers rank(nodes.size());
  std::vector<Node> ordered;
  for (const std::uint32_t number : order) {
    rank[number] = ordered.size();
    ordered.push_back(nodes[number]);
  }
  for (Node& node : ordered) {
    for (std::uint32_t& next : node.successors) next = rank[next];
  }
  return ordered;
}

bool is_register(Slot slot) { return (slot & kConstantBit) == 0; }

// From the first moment at which a register's value is needed or set, to the last.
struct Lifetime {
  int first = std::numeric_limits<int>::max();
  int last = -1;
  Numbers read_first_in;  // blocks
  Numbers set_in;
  bool is_unset = false;  // it can be read before it is written

  void include(int moment) {
    first = std::min(first, moment);
    last = std::max(last, moment);
  }
};

std::vector<Lifetime> find_lifetimes(const std::vector<Node>& nodes, const std::vector<Draft>& drafts,
                                     const std::vector<Register>& registers) {
  std::vector<Lifetime> lifetimes(registers.size());
  std::vector<int> starts{0};
  std::vector<Numbers> predecessors(nodes.size());
  for (std::uint32_t number = 0; number < nodes.size(); ++number) {
    int moment = starts.back();
    const auto touch = [&](Slot slot, bool reads, bool sets) {
      if (!is_register(slot)) return;
      Lifetime& life = lifetimes[slot / 2];
      life.include(moment);
      if (!life.set_in.empty() && life.set_in.back() == number) return;
      if (reads) life.read_first_in.push_back(number);
      if (sets) life.set_in.push_back(number);
    };
    for (std::uint32_t at = nodes[number].block.first; at < nodes[number].last(); ++at, ++moment) {
      const Draft& draft = drafts[at];
      touch(draft.instruction.guard, true, false);
      for (const Slot slot : draft.operands | std::views::drop(draft.outputs)) touch(slot, true, false);
      for (const Slot slot : draft.operands | std::views::take(draft.outputs)) {
        touch(slot, false, draft.instruction.guard == kNoSlot || registers[slot / 2].is_temporary);
      }
    }
    starts.push_back(moment + 1);
    for (const std::uint32_t next : nodes[number].successors) predecessors[next].push_back(number);
  }

  // Each value is followed back from where it is read, to where it is set.
  std::vector<const Lifetime*> reached(nodes.size());
  for (Lifetime& life : lifetimes) {
    for (Numbers& pending = life.read_first_in; !pending.empty();) {
      const std::uint32_t number = pending.back();
      pending.pop_back();
      if (std::exchange(reached[number], &life) == &life) continue;
      life.include(starts[number]);
      life.is_unset |= number == 0;
      for (const std::uint32_t before : predecessors[number]) {
        life.include(starts[before + 1] - 1);
        if (!std::ranges::binary_search(life.set_in, before)) pending.push_back(before);
      }
    }
  }
  return lifetimes;
}

// PTX has a register for each value. Reusing rows keeps a warp's registers within the host's cache.
std::vector<Slot> assign_slots(const std::vector<Lifetime>& lifetimes, const std::vector<Register>& registers,
                               Function& function) {
  Numbers by_start;
  for (std::uint32_t number = 0; number < lifetimes.size(); ++number) {
    if (lifetimes[number].last >= 0) by_start.push_back(number);
  }
  std::ranges::sort(by_start, {}, [&](std::uint32_t number) { return lifetimes[number].first; });

  std::vector<Slot> slots(registers.size());
  std::array<std::vector<Slot>, 3> spare;
  const auto spare_for = [&](std::uint32_t number) -> auto& {
    return spare[static_cast<int>(registers[number].width)];
  };
  using Ending = std::pair<int, std::uint32_t>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  for (const std::uint32_t number : by_start) {
    for (; !live.empty() && live.top().first < lifetimes[number].first; live.pop()) {
      spare_for(live.top().second).push_back(slots[live.top().second]);
    }
    const std::uint32_t bytes = row_bytes(registers[number].width);
    std::vector<Slot>& pool = spare_for(number);
    if (pool.empty()) {
      do {
        pool.push_back(std::exchange(function.register_bytes, function.register_bytes + bytes));
      } while (function.register_bytes % sizeof(Line) != 0);
    }
    slots[number] = pool.back();
    pool.pop_back();
    live.emplace(lifetimes[number].last, number);
    if (lifetimes[number].is_unset) function.unset_registers.push_back({slots[number], bytes});
  }
  return slots;
}

}  // namespace

void assemble(std::vector<Draft> drafts, const std::vector<Register>& registers, Function& function) {
  const std::vector<Node> nodes = put_in_order(split_into_blocks(drafts));
  const std::vector<Slot> slots = assign_slots(find_lifetimes(nodes, drafts, registers), registers, function);
  const auto assigned = [&](Slot slot) { return is_register(slot) ? slots[slot / 2] : slot; };

  for (const Node& node : nodes) {
    BasicBlock& block = function.blocks.emplace_back(node.block);
    if (node.successors.empty()) continue;
    block.next = node.successors.front();
    block.taken = node.successors.back();
    if (block.exit != Exit::kTable) continue;
    drafts[block.end].instruction.mode = function.tables.size();
    function.tables.emplace_back(node.successors.end() - std::ssize(drafts[block.end].targets), node.successors.end());
  }
  for (const Draft& draft : drafts) std::ranges::transform(draft.operands, back_inserter(function.operands), assigned);
  const Slot* operands = function.operands.data();
  for (const Draft& draft : drafts) {
    Instruction& instruction = function.code.emplace_back(draft.instruction);
    instruction.guard = assigned(instruction.guard);
    instruction.operands = std::exchange(operands, operands + draft.operands.size());
    function.origins.push_back(draft.origin);
  }
}

}  // namespace engine::emulator
