// Converts between a tensor's stored elements and the floats that layers compute with, a block at a time.
//   load:   float(code - zero point) * scale
//   store:  round to even(clamp(fma(value, 1 / scale, zero point)))
// NaN is stored as the lowest code, or in f32 as one fixed NaN.
#pragma once

#include "base/graph.h"
#include "base/memory.h"
#include "kernels/kernels.h"
#include "kernels/math.h"

namespace tidl {

// Channels [channel, channel + channels) of rows [row, row + rows). Where the format has one scale, a dense tensor may
// be cut into rows of any length, by passing that length as the pitch.
struct Block {
  int64_t row;
  int64_t rows;
  int64_t channel;
  int64_t channels;
};

class Codec {
 public:
  // Takes f32, u8 and i16. Integers without scales have scale 1.
  Codec(const Format& format, const Kernels& kernels);

  const Format& format() const { return format_; }

  // `values` is dense: block.rows by block.channels. Neither function touches memory outside the block.
  // A pitch of 0 loads one row again and again.
  void load(const std::byte* tensor, int64_t pitch, const Block& block, float* values) const;
  void store(const float* values, const Block& block, std::byte* tensor, int64_t pitch) const;
  // For a quantized format only.
  void store_clamped(const float* values, Bounds bounds, const Block& block, std::byte* tensor, int64_t pitch) const;

 private:
  Format format_;
  const CodecKernels* kernels_;
  // Laid out as the kernels' cycles.
  AlignedVector<float> scales_;
  AlignedVector<float> reciprocals_;
  AlignedVector<float> zero_points_;
};

}  // namespace tidl
