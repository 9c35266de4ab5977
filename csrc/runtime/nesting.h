// Saves copies by placing tensors inside one another: a reshape's output on its input, a slice inside its source, the
// parts of a concatenation inside the whole. Every tensor is written once, so sharing can never overwrite anything.
#pragma once

#include <vector>

#include "ops/layer.h"
#include "runtime/plan.h"

namespace tidl {

class Nesting {
 public:
  // Where a tensor lies in the outermost one that holds it, which may be itself. Both numbers count elements.
  struct Position {
    int32_t root;
    int64_t offset;
    int64_t pitch;
  };

  // `tensors` have their shapes, and those that are not in the arena have their places.
  Nesting(const GraphDef& graph, const std::vector<PlannedTensor>& tensors);

  void keep_dense(int32_t tensor) { nodes_[tensor].may_pitch = false; }
  // Accepts the overlay if it is safe. Call it in the order of the layers, after every keep_dense().
  void offer(const LayerDef& layer, const Overlay& overlay);
  std::vector<Position> positions() const;

 private:
  struct Node {
    int64_t count;
    int64_t channels;
    int32_t original;  // The tensor of which this is only another shape, or itself.
    int32_t outer = -1;
    int64_t offset = 0;
    bool pitched = false;
    bool may_pitch = true;
    bool movable = true;  // False for memory that is not ours, and for a graph output, which is best left in place.
    bool holds_others = false;
  };

  bool fits(int32_t inner, int32_t outer, const Overlay& overlay) const;
  void link(int32_t inner, int32_t outer, int64_t offset, bool pitched);

  const GraphDef& graph_;
  std::vector<Node> nodes_;
};

}  // namespace tidl
