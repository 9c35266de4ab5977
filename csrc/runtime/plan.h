// All that is settled for one stage, given the input shapes and the rows that earlier stages have found. A plan holds
// no activations, so any number of runs may share it.
#pragma once

#include <vector>

#include "ops/layer.h"

namespace tidl {

// A dense graph input, of the type that the graph declares.
struct Input {
  std::span<const int64_t> shape;
  const void* data;
};

// Where a tensor lies during a run.
struct Place {
  enum class Region { arena, earlier_arena, input, output, value };
  Region region = Region::arena;
  size_t index = 0;   // Which stage's arena, which of the caller's inputs or outputs, or which of the plan's values.
  size_t offset = 0;  // In bytes.
};

struct PlannedTensor {
  Shape shape;
  int64_t pitch = 0;
  size_t bytes = 0;  // From its first element to the end of its last.
  Place place;
};

struct PlannedLayer {
  Job job;  // Has no `run` where the outputs are empty or were computed while planning.
  size_t shared_scratch_offset = 0;
};

// Valid for as long as the network that made it.
struct Plan {
  uint64_t serial = 0;  // No two plans of a network share one.
  size_t stage = 0;
  size_t first_layer = 0, end_layer = 0;
  std::vector<Shape> output_shapes;    // In the last stage only.
  std::vector<PlannedTensor> tensors;  // In the graph's order, as are the layers. Other stages' are left empty.
  std::vector<PlannedLayer> layers;
  std::vector<Array> values;  // Constants, and tensors computed while planning.
  size_t arena_bytes = 0;
  size_t thread_scratch = 0;
  std::shared_ptr<const Plan> one_frame;  // For a batch that runs frame by frame.
};

}  // namespace tidl
