// Which input positions each output position of a resize reads, and with what weights.
#pragma once

#include "kernels/row.h"
#include "ops/layer.h"

namespace tidl {

struct ResizedAxis {
  int64_t input, output;
  float scale;
  float crop_start = 0, crop_end = 1;

  bool changes() const { return scale != 1 || input != output; }
};

struct AxisTaps {
  int64_t taps = 1;
  std::vector<int32_t> indices;
  std::vector<float> weights;
  std::vector<int64_t> outside;  // The outputs that a crop puts beyond the input, in order.

  int64_t outputs() const { return std::ssize(indices) / taps; }
  TapTable table() const { return {indices.data(), weights.data(), taps, outputs()}; }
};

class Resampling {
 public:
  explicit Resampling(const Attributes& attributes);

  bool picks() const { return mode_ < kLinear && coordinates_ != kCrop; }
  AxisTaps taps(const ResizedAxis& axis) const;

 private:
  enum Mode { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil, kLegacy, kLinear, kCubic };
  enum Coordinates { kHalfPixel, kSymmetric, kPytorch, kAlignCorners, kAsymmetric, kTensorflowNearest, kCrop };

  float coordinate(const ResizedAxis& axis, int64_t output) const;
  float nearest(float coordinate, float scale) const;
  double filter(double distance) const;

  Mode mode_;
  Coordinates coordinates_;
  bool antialias_, exclude_outside_;
  float cubic_coefficient_;
};

}  // namespace tidl
