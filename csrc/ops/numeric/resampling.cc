#include "ops/numeric/resampling.h"

#include <algorithm>
#include <cmath>

namespace tidl {

Resampling::Resampling(const Attributes& attributes)
    : mode_(static_cast<Mode>(attributes.choice(
          "mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "legacy", "linear", "cubic"}))),
      coordinates_(static_cast<Coordinates>(
          attributes.choice("coordinates", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                            "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
      antialias_(attributes.has("antialias") && attributes.integer("antialias", 0, 1)),
      exclude_outside_(attributes.has("exclude_outside") && attributes.integer("exclude_outside", 0, 1)),
      cubic_coefficient_(mode_ == kCubic ? attributes.real("cubic_coefficient") : 0) {}

// Each rounding is where ONNX Runtime has it, since the last bit decides which pixel is the nearest.
float Resampling::coordinate(const ResizedAxis& axis, int64_t output) const {
  const float x = output, inputs = axis.input, outputs = axis.output;
  switch (coordinates_) {
    case kPytorch:
      if (axis.output == 1) return 0;
      [[fallthrough]];
    case kHalfPixel:
      return (x + 0.5f) / axis.scale - 0.5f;
    case kSymmetric:
      return inputs / 2 * (1 - outputs / (axis.scale * inputs)) + (x + 0.5) / axis.scale - 0.5;
    case kAlignCorners:
      return axis.output == 1 ? 0 : x * (inputs - 1) / (outputs - 1);
    case kAsymmetric:
      return x / axis.scale;
    case kTensorflowNearest:
      return (x + 0.5f) / axis.scale;
    case kCrop:
      break;
  }
  if (axis.output == 1) return 0.5 * (axis.crop_start + axis.crop_end) * (inputs - 1);
  return axis.crop_start * (inputs - 1) + x * (axis.crop_end - axis.crop_start) * (inputs - 1) / (outputs - 1);
}

float Resampling::nearest(float coordinate, float scale) const {
  constexpr float kTieWidth = 1e-6f;
  const float below = std::floor(coordinate), fraction = coordinate - below;
  if (mode_ == kFloor || (mode_ == kLegacy && scale >= 1)) return below;
  if (mode_ == kCeil || mode_ == kLegacy) return std::ceil(coordinate);
  return below + (std::abs(fraction - 0.5f) <= kTieWidth ? mode_ == kRoundPreferCeil : fraction > 0.5f);
}

double Resampling::filter(double distance) const {
  const double a = cubic_coefficient_;
  if (mode_ == kLinear) return std::max(1 - distance, 0.0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

AxisTaps Resampling::taps(const ResizedAxis& axis) const {
  // With antialiasing, ONNX Runtime leaves alone every axis that keeps its size.
  const bool changes = antialias_ ? axis.input != axis.output : axis.changes();
  const bool filters = mode_ >= kLinear && changes;
  const double stretch = antialias_ && axis.scale < 1 ? std::min<double>(1.0 / axis.scale, kMaxElements) : 1.0;
  const int64_t reach = std::ceil((mode_ == kCubic ? 2 : 1) * stretch);
  AxisTaps result;
  result.taps = filters ? 2 * reach : 1;
  result.indices.reserve(element_count(Shape{axis.output, result.taps}));
  const auto add = [&](int64_t index, double weight) {
    result.indices.push_back(std::clamp<int64_t>(index, 0, axis.input - 1));
    result.weights.push_back(weight);
  };
  for (int64_t output = 0; output < axis.output; ++output) {
    if (!changes) {
      add(output, 1);
      continue;
    }
    float x = coordinate(axis, output);
    if (coordinates_ == kCrop && !(0 <= x && x <= static_cast<float>(axis.input - 1))) {
      result.outside.push_back(output);
      x = 0;
    }
    x = x >= -1 ? std::min(x, static_cast<float>(kMaxElements)) : -1;
    if (!filters) {
      add(nearest(x, axis.scale), 1);
      continue;
    }
    const int64_t first = static_cast<int64_t>(std::floor(x)) - reach + 1;
    const auto weight = [&](int64_t index) {
      const bool excluded = exclude_outside_ && (index < 0 || index >= axis.input);
      return excluded ? 0 : filter(std::abs(index - double{x}) / stretch);
    };
    double total = 0;
    for (int64_t index = first; index < first + result.taps; ++index) total += weight(index);
    for (int64_t index = first; index < first + result.taps; ++index) add(index, weight(index) / total);
  }
  return result;
}

}  // namespace tidl
