#include "runtime/arena.h"

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "base/memory.h"

namespace tidl {
namespace {

// Occupied ranges of offsets. Those that touch are merged, which keeps the sets small.
class Ranges {
 public:
  void add(size_t begin, size_t end) {
    auto next = begin_by_end_.lower_bound(begin);
    for (; next != begin_by_end_.end() && next->second <= end; next = begin_by_end_.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    begin_by_end_.emplace_hint(next, end, begin);
  }

  // The first offset from `offset` on that has room for `bytes`.
  size_t first_gap(size_t offset, size_t bytes) const {
    auto next = begin_by_end_.upper_bound(offset);
    for (; next != begin_by_end_.end() && next->second < offset + bytes; ++next) offset = next->first;
    return offset;
  }

 private:
  std::map<size_t, size_t> begin_by_end_;
};

// A segment tree over the steps, so that an allocation meets a few sets and not every other allocation.
class Timeline {
 public:
  explicit Timeline(size_t steps) : width_(std::bit_ceil(steps)), nodes_(2 * width_) {}

  size_t place(size_t bytes, size_t first, size_t last) {
    inside_.clear();
    crossing_.clear();
    collect(1, 0, width_, first, last + 1);
    size_t offset = 0;
    for (size_t tried = SIZE_MAX; tried != offset;) {
      tried = offset;
      for (const Node* node : inside_) offset = node->at_times.first_gap(offset, bytes);
      for (const Node* node : crossing_) offset = node->throughout.first_gap(offset, bytes);
    }
    for (Node* node : inside_) {
      node->throughout.add(offset, offset + bytes);
      node->at_times.add(offset, offset + bytes);
    }
    for (Node* node : crossing_) node->at_times.add(offset, offset + bytes);
    return offset;
  }

 private:
  // What is occupied during all of the node's steps, and during any. Its ancestors' `throughout` counts as well.
  struct Node {
    Ranges throughout;
    Ranges at_times;
  };

  void collect(size_t node, size_t node_begin, size_t node_end, size_t begin, size_t end) {
    if (end <= node_begin || node_end <= begin) return;
    if (begin <= node_begin && node_end <= end) return inside_.push_back(&nodes_[node]);
    crossing_.push_back(&nodes_[node]);
    const size_t middle = (node_begin + node_end) / 2;
    collect(2 * node, node_begin, middle, begin, end);
    collect(2 * node + 1, middle, node_end, begin, end);
  }

  size_t width_;
  std::vector<Node> nodes_;
  std::vector<Node*> inside_;
  std::vector<Node*> crossing_;
};

}  // namespace

size_t lay_out_arena(std::span<Allocation> allocations) {
  size_t steps = 0;
  for (const Allocation& allocation : allocations) steps = std::max(steps, allocation.last + 1);
  std::ranges::sort(allocations, [](const Allocation& a, const Allocation& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.first < b.first;
  });

  Timeline timeline(steps);
  size_t total = 0;
  for (const Allocation& allocation : allocations) {
    const size_t bytes = round_up(allocation.bytes, kAlignment);
    *allocation.offset = bytes ? timeline.place(bytes, allocation.first, allocation.last) : 0;
    total = std::max(total, *allocation.offset + bytes);
  }
  return total;
}

}  // namespace tidl
