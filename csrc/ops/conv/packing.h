// Lays a filter's weights out for the product kernels.
#pragma once

#include "kernels/conv.h"
#include "ops/conv/filter.h"

namespace tidl::conv {

// The greatest depth up to `promised`, or up to 1 without a promise, that the weights keep to. It is 0 for a family or
// a layer that has no use for it.
int proven_depth(const Filter& filter, const Array& weights, int promised, const Family& family);

struct PackedFilter {
  // Part of a tap, or of a row of taps where those are adjacent in memory.
  struct Piece {
    int64_t tap_y, tap_x;
    int32_t first_word, words;
    bool carry;
    bool low_bytes = false;  // With byte planes, which of a 16-bit input's two it reads.
  };

  PackedFilter(const Filter& filter, const Array& weights, const Limits& limits, const Kernels& kernels);

  const std::byte* panel_at(int64_t group, int64_t column) const {
    return &data[4 * words * (group * round_up(group_outputs, panel) + column)];
  }

  int panel;
  DType input_type;  // As the kernel reads it.
  int depth;
  bool planes;  // Whether 16-bit operands are multiplied byte by byte.
  // Groups too small to fill a panel are joined into larger ones, with zeros between them.
  int64_t groups, group_inputs, group_outputs;
  bool joined_taps;  // Whether pieces run across the pixels of a row, which must then be dense.
  std::vector<Piece> pieces;
  int64_t words;
  AlignedVector<std::byte> data;
};

}  // namespace tidl::conv
