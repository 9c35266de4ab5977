// How a detector's raw heads become scores and boxes. docs/arithmetic.md has the formulas.
#pragma once

#include <vector>

#include "kernels/row.h"
#include "ops/layer.h"

namespace tidl {

// One kind of box that every cell of a head predicts. The layer's attributes hold both halves as rows.
struct Anchor {
  struct Channels {
    int64_t box_input, box[4];  // x, y, width, height; or the distances to the left, top, right and bottom.
    int64_t class_input, first_class, class_step;
    int64_t objectness_input, objectness;  // The input is -1 if there is none.
  } channels;
  struct Prior {
    float size[2], step[2], offset[2], variances[4];  // Each pair is x, then y.
  } prior;
};

// An anchor's place in one plan. Its inputs are [images, rows, columns, channels].
struct Grid {
  const Anchor* anchor;
  int64_t columns, cells;
  int64_t first;  // The number of its first cell among those of all anchors.
  int64_t box_pitch, class_pitch, objectness_pitch;
};

class Anchors {
 public:
  explicit Anchors(const LayerSource& source);

  int64_t classes() const { return classes_; }
  std::vector<Grid> grids(Operands inputs) const;

  // Writes a key for each class of those cells that reaches the threshold, and returns how many. A key's index is
  // (grid.first + cell) * classes + class. The two buffers have room for a value of each class.
  int64_t list(const Run& run, const Grid& grid, int64_t image, int64_t cell, int64_t end, float* scores,
               int32_t* positions, uint64_t* keys) const;
  Box decode(const Run& run, const Grid& grid, int64_t image, int64_t cell) const;

 private:
  enum class Coding { centre_size, yolo_v3, yolo_v5, yolo_x, distance_bins };

  bool may_pass(const float* logits, int32_t* positions) const;
  void softmax(const float* logits, int64_t count, float* shares) const;
  float expected_distance(const float* bins) const;

  const RowKernels& kernels_;
  const StepKernel &exp_, &sigmoid_;
  Coding coding_;
  bool uses_softmax_;
  int64_t classes_, background_;
  float below_threshold_;
  float least_logit_;  // No class passes with a logit up to this; for a softmax, up to this above the background's.
  std::vector<Anchor> anchors_;
};

}  // namespace tidl
