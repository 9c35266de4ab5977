// Lays a filter's weights out for the product kernels.
#pragma once

#include "kernels/conv.h"
#include "ops/conv/filter.h"

namespace tidl::conv {

struct PackedFilter {
  // Part of a tap, or of a row of taps where those are adjacent in memory.
  struct Piece {
    int64_t tap_y, tap_x;
    int32_t first_step, steps;
    bool carry;
  };

  // `promised_depth` is what the artifact claims. It is checked, so no result ever depends on it.
  PackedFilter(const Filter& filter, const Array& weights, const std::optional<WeightSums>& sums, int promised_depth,
               const ConvKernels& kernels);

  const std::byte* panel(int64_t group, int64_t column) const {
    return &data[4 * steps * (group * round_up(group_outputs, kPanel) + column)];
  }

  DType input_type;  // As the kernel reads it: u8 input is widened for weights that are 16 bits or lack the bound.
  int depth = 0;
  // Groups too small to fill a panel are joined into larger ones, with zeros between them.
  int64_t groups, group_inputs, group_outputs;
  bool joined_taps;  // Whether pieces run across the pixels of a row, which must then be dense.
  std::vector<Piece> pieces;
  int64_t steps;
  AlignedVector<std::byte> data;
};

}  // namespace tidl::conv
