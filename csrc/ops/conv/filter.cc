#include "ops/conv/filter.h"

#include "ops/padding.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace tidl::conv {
namespace {

constexpr int64_t kMaxSpacing = 1 << 20;  // For strides, dilations and pads: keeps every size far from overflow.

template <size_t kCount>
std::array<int64_t, kCount> fixed_integers(const Attributes& attributes, const std::string& name, int64_t low) {
  std::array<int64_t, kCount> numbers;
  std::ranges::copy(attributes.integers(name, kCount, low, kMaxSpacing), numbers.begin());
  return numbers;
}

Axis spatial_axis(const Filter& filter, int index, int64_t input) {
  Axis axis{filter.taps[index],
            filter.strides[index],
            filter.dilations[index],
            input,
            filter.pads[index],
            filter.pads[index + 2],
            0};
  const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
  if (filter.padding != Filter::Padding::given) {
    const Pads pads = same_padding(input, reach, axis.stride, filter.padding == Filter::Padding::same_lower);
    axis.before = pads.before, axis.after = pads.after;
  }
  require(axis.padded() >= reach, "the input is ", axis.padded(), " pixels ", index ? "wide" : "high",
          " with its padding, but the kernel spans ", reach, "; use a larger image");
  axis.output = (axis.padded() - reach) / axis.stride + 1;
  return axis;
}

}  // namespace

Filter::Filter(const LayerSource& source)
    : Form(),
      input_format(source.inputs[0]->format),
      pads(fixed_integers<4>(source.attributes, "pads", 0)),
      padding(static_cast<Padding>(source.attributes.choice("padding", {"explicit", "same_upper", "same_lower"}))) {
  input_type = input_format.type;
  groups = source.attributes.integer("groups", 1, kMaxElements);
  strides = fixed_integers<2>(source.attributes, "strides", 1);
  dilations = fixed_integers<2>(source.attributes, "dilations", 1);
  const Array& weights = source.attributes.array("weights");
  require(weights.shape.size() == 4 && element_count(weights.shape) > 0, "the weights must have four axes, none empty");
  weight_type = weights.type;
  outputs = weights.shape[0];
  taps = {weights.shape[1], weights.shape[2]};
  require(outputs % groups == 0, "the groups do not divide the output channels");
  inputs = weights.shape[3] * groups;
  const bool integer_input = input_format.type == DType::u8 || input_format.type == DType::i16;
  require(quantized() ? integer_input && (weight_type == DType::i8 || weight_type == DType::i16)
                      : input_format.type == DType::f32,
          name_of(weight_type), " weights cannot multiply ", name_of(input_format.type), " input");
  require(!input_format.per_channel() || std::ssize(input_format.scales) == inputs,
          "the input's scales do not match the weights' channels");
}

bool Filter::pointwise() const {
  constexpr std::array<int64_t, 2> kOnes{1, 1};
  return taps == kOnes && strides == kOnes && pads == std::array<int64_t, 4>{};
}

Geometry Filter::geometry(const Shape& input) const {
  require(pointwise() ? !input.empty() : input.size() == 4, "the input ", describe(input), " has the wrong rank");
  require(input.back() == inputs, "the input has ", input.back(), " channels, but the weights expect ", inputs);
  if (pointwise()) {
    const int64_t pixels = element_count(input) / inputs;
    return {1, {1, 1, 1, 1, 0, 0, 1}, {1, 1, 1, pixels, 0, 0, pixels}};
  }
  const Geometry geometry{input[0], spatial_axis(*this, 0, input[1]), spatial_axis(*this, 1, input[2])};
  element_count(Shape{geometry.images, geometry.y.padded(), geometry.x.padded(), inputs});
  return geometry;
}

Shape Filter::result_shape(const Shape& input) const {
  const Geometry sizes = geometry(input);
  Shape result = pointwise() ? input : Shape{sizes.images, sizes.y.output, sizes.x.output, 0};
  result.back() = outputs;
  element_count(result);
  return result;
}

AlignedVector<std::byte> Filter::padding_pixel() const {
  const DType type = input_type;
  AlignedVector<std::byte> pixel(inputs * size_of(type) + kSlack);
  for (int64_t channel = 0; quantized() && channel < inputs; ++channel) {
    const int32_t zero_point = input_format.zero_point(channel);
    std::memcpy(&pixel[channel * size_of(type)], &zero_point, size_of(type));
  }
  return pixel;
}

WeightSums::WeightSums(const Filter& filter, const Array& weights) : largest_magnitude(0), largest_one_sign(0) {
  const bool bytes = filter.input_format.type == DType::u8;
  const int64_t channels = filter.group_inputs(), length = filter.weights_per_output();
  std::vector<int16_t> zero_points(filter.inputs);
  int64_t farthest_code = 0;
  for (int64_t channel = 0; channel < filter.inputs; ++channel) {
    const int64_t zero = zero_points[channel] = static_cast<int16_t>(filter.input_format.zero_point(channel));
    farthest_code = std::max({farthest_code, zero + (bytes ? 0 : 32768), (bytes ? 255 : 32767) - zero});
  }
  visit_integers(weights, [&]<class Weight>(std::span<const Weight> all) {
    // Runs this short add up in 32 bits, which vectorises well.
    const int64_t run = sizeof(Weight) == 1 ? 256 : bytes ? 128 : 1;
    Weight lowest = 0, top = 0;
    for (int64_t output = 0; output < filter.outputs; ++output) {
      const int16_t* zeros = &zero_points[output / (filter.outputs / filter.groups) * channels];
      int64_t zero_sum = 0, magnitude = 0, signed_sum = 0;
      for (const Weight* tap = &all[output * length]; tap != all.data() + (output + 1) * length; tap += channels) {
        for (int64_t first = 0; first < channels; first += run) {
          int32_t run_zero = 0, run_magnitude = 0, run_signed = 0;
          for (int64_t c = first; c < std::min(first + run, channels); ++c) {
            run_zero += tap[c] * zeros[c];
            run_magnitude += tap[c] < 0 ? -tap[c] : tap[c];
            run_signed += tap[c];
            lowest = std::min(lowest, tap[c]), top = std::max(top, tap[c]);
          }
          zero_sum += run_zero, magnitude += run_magnitude, signed_sum += run_signed;
        }
      }
      at_zero.push_back(zero_sum);
      at_one.push_back(signed_sum);
      largest_magnitude = std::max(largest_magnitude, magnitude);
      largest_one_sign = std::max(largest_one_sign, (magnitude + std::abs(signed_sum)) / 2);
    }
    highest = top;
    require(lowest != std::numeric_limits<Weight>::min(), "a weight has the most negative code");
  });
  require(largest_magnitude < int64_t{1} << 29, "the weights are too large for their sums to be exact");
  largest_total = largest_magnitude * farthest_code;
  wide = largest_total > std::numeric_limits<int32_t>::max();
}

Limits WeightSums::limits(int depth) const {
  const int64_t reach = 255 * largest_one_sign;
  return {.depth = depth,
          .wide = wide,
          .carries = wide && largest_magnitude > 0xffff,
          .splits = highest <= 127 * 256 + 127,
          .winograd_tile = reach < (1 << 25)   ? 4
                           : reach < (1 << 29) ? 2
                                               : 0};
}

}  // namespace tidl::conv
