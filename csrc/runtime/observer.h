#pragma once

#include <span>

#include "base/graph.h"

namespace tidl {

struct Plan;

// A tensor during a run: rows of shape.back() elements, which start `pitch` elements apart.
struct TensorView {
  int32_t index;  // Into GraphDef::tensors.
  const Shape& shape;
  int64_t pitch;
  const std::byte* data;

  // Writes the elements densely.
  void copy_to(void* destination, DType type) const;
};

// Watches a run without changing its plan.
class Observer {
 public:
  // Called before the layers of each stage. The plan may be gone when the run has ended.
  virtual void stage_begins(const Plan&) {}
  // Called after each layer, in order, on any one of the pool's threads. An exception ends the run and is passed on.
  virtual void layer_done(size_t layer, double seconds, std::span<const TensorView> outputs) = 0;

 protected:
  ~Observer() = default;
};

}  // namespace tidl
