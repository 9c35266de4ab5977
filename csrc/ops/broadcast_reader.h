// Reads an operand of a function as if it had the output's shape, a block at a time.
#pragma once

#include "kernels/math.h"
#include "ops/codec.h"
#include "ops/layer.h"

namespace tidl {

class BroadcastReader {
 public:
  // The codec must outlive the reader. Refuses an operand that does not broadcast to `output`.
  BroadcastReader(const Codec& codec, const MathKernels& math, const Operand& operand, const Shape& output);

  // False for a constant scalar.
  bool needs_buffer() const { return constant_.empty() || channels_ > 1; }
  // False if `read` never gives a cycle that lies in its buffer, so that a step may write its result there.
  bool may_cycle_in_buffer() const { return may_cycle_in_buffer_; }

  // The block's values: in the tensor itself, in the reader, or in `buffer`, which has room for them and kWrap more.
  Cycle read(const std::byte* tensor, const Block& block, float* buffer) const;

 private:
  // Neighbouring leading axes of the output, merged, along which the operand either moves or stays.
  struct Axis {
    int64_t size;
    int64_t stride;  // In rows of the operand; 0 where it is broadcast.
  };

  int64_t operand_row(int64_t output_row) const;
  void expand(const std::byte* tensor, const Block& rows, int64_t stride, float* values) const;

  const Codec* codec_;
  const MathKernels* math_;
  int64_t pitch_;
  int64_t channels_;
  bool one_per_row_;  // The operand is broadcast along the channels.
  bool may_cycle_in_buffer_;
  std::vector<Axis> axes_;         // Innermost first; never empty.
  AlignedVector<float> constant_;  // A constant of one row, decoded, as a cycle.
};

}  // namespace tidl
