// A convolution's checked attributes, and the sizes that they give for an input.
#pragma once

#include <array>

#include "ops/conv/choice.h"
#include "ops/layer.h"

namespace tidl::conv {

// One spatial axis of one plan.
struct Axis {
  int64_t taps, stride, dilation;
  int64_t input, before, after, output;

  int64_t padded() const { return before + input + after; }
};

struct Geometry {
  int64_t images;
  Axis y, x;

  int64_t pixels() const { return images * y.output * x.output; }
  OutputSize size() const { return {images, y.output, x.output}; }
};

struct Filter : Form {
  explicit Filter(const LayerSource& source);

  // A filter that looks at one pixel takes any rank: all axes but the last count as `x`.
  Geometry geometry(const Shape& input) const;
  Shape result_shape(const Shape& input) const;

  bool pointwise() const;
  // One pixel of what padding holds, with slack.
  AlignedVector<std::byte> padding_pixel() const;

  enum class Padding { given, same_upper, same_lower };

  Format input_format;
  std::array<int64_t, 4> pads;
  Padding padding;
};

// Calls visit(span of the weights) for integer weights of either width.
template <class Visit>
auto visit_integers(const Array& weights, const Visit& visit) {
  return weights.type == DType::i8 ? visit(weights.as<int8_t>()) : visit(weights.as<int16_t>());
}

// What each output channel's integer weights add up to.
struct WeightSums {
  WeightSums(const Filter& filter, const Array& weights);

  Limits limits(int depth) const;

  std::vector<int64_t> at_zero;  // The sum when every input is at its zero point,
  std::vector<int64_t> at_one;   // and when every code is 1.
  int highest = 0;               // The highest weight, or 0.
  int64_t largest_magnitude;     // The largest sum of |weight|.
  int64_t largest_one_sign;      // The largest sum of |weight| over the weights of one sign.
  int64_t largest_total;         // A bound on the size of a sum less `at_zero`,
  bool wide;                     // and whether that is past 32 bits.
};

}  // namespace tidl::conv
