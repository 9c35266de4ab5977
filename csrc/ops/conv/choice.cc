#include "ops/conv/choice.h"

#include <algorithm>
#include <optional>

#include "base/memory.h"

namespace tidl::conv {
namespace {

using Method = Choice::Method;
using Pair = std::array<int64_t, 2>;

bool suits_depthwise(const Form& form, const Limits& limits) {
  constexpr int64_t kMaxSpacing =
      256;  // Larger strides and dilations would fill the ring with pairs that nothing reads.
  return form.quantized() && form.depthwise() && !limits.carries &&
         std::max(form.taps[0], form.taps[1]) <= kMaxDepthwiseTaps &&
         std::max(form.strides[1], form.dilations[1]) <= kMaxSpacing;
}

// The operands of the band kernel that takes the layer, if there is one.
std::optional<DType> band_operands(const Family& family, const Form& form, const Limits& limits) {
  const int64_t side = form.taps[0], stride = form.strides[0];
  const bool square = (side == 3 || side == 5) && form.taps[1] == side && form.strides[1] == stride;
  // A dilated row is not written from left to right, so nothing would cover what a partial vector spills.
  const bool whole_vectors = form.outputs % std::max(family.packing.panel / 2, family.lanes) == 0;
  const bool spaced = form.dilations == Pair{1, 1} ? stride <= 2 : stride == 1 && whole_vectors;
  if (!form.quantized() || !form.depthwise() || limits.wide || !square || !spaced) return std::nullopt;
  if (form.has_bytes() && side <= family.packing.bands.bytes) return DType::u8;
  return side <= family.packing.bands.pairs ? std::optional(DType::i16) : std::nullopt;
}

bool suits_winograd(const Family& family, const Form& form, const Limits& limits) {
  constexpr int64_t kMinChannels = 16;
  return family.rates.winograd > 0 && form.has_bytes() && form.groups == 1 && form.taps == Pair{3, 3} &&
         form.strides == Pair{1, 1} && form.dilations == Pair{1, 1} &&
         std::min(form.inputs, form.outputs) >= kMinChannels && !limits.wide && limits.winograd_tile > 0;
}

// One pass of the 8-bit product for each pair of an input's byte and a weight's.
int64_t passes(const Form& form) { return size_of(form.input_type) * size_of(form.weight_type); }

// The terms of a sum as a kernel sees them, if it pads each segment to a multiple of `unit`.
double padded_terms(const Form& form, int64_t unit) {
  const int64_t joined = form.has_adjacent_taps() ? form.taps[1] : 1;
  return 1.0 * round_up(joined * form.group_inputs(), unit) * form.taps[0] * (form.taps[1] / joined);
}

bool planes_pay(const Family& family, const Form& form, const Limits& limits) {
  constexpr int64_t kLongest = 16384;  // Two passes over more terms might overflow.
  if (!family.packing.byte_planes || !limits.splits || form.has_bytes() || form.weights_per_output() > kLongest) {
    return false;
  }
  return passes(form) * padded_terms(form, 4 * family.packing.word_unit) / family.rates.unbounded_bytes <
         padded_terms(form, 2) / family.rates.shorts;
}

double direct_rate(const Rates& rates, const Form& form, const Limits& limits) {
  if (!form.quantized()) return form.depthwise() ? rates.float_depthwise : rates.floats;
  if (limits.wide) return rates.carrying;
  if (!form.has_bytes()) return rates.shorts;
  return limits.depth ? rates.bytes[std::min(limits.depth / 2, 2)] : rates.unbounded_bytes;
}

double winograd_cycles(const Rates& rates, const Form& form, const OutputSize& size, int tile) {
  const double tiles = 1.0 * size.images * divide_up(size.height, tile) * divide_up(size.width, tile);
  const double places = (tile + 2) * (tile + 2), weights = places * form.outputs * form.inputs;
  const double transforms = rates.winograd_transform * (places / 36) * (form.outputs + form.inputs);
  return tiles * (weights / rates.winograd + transforms) + 2 * weights / rates.weight_bytes;
}

}  // namespace

std::string Choice::name() const {
  if (method == Method::byte_planes) return "byte planes";
  if (method == Method::depthwise) return "depthwise";
  if (method == Method::depthwise_bands)
    return operands == DType::u8 ? "depthwise bands, by dot product" : "depthwise bands";
  if (method == Method::winograd) return tile == 2 ? "winograd 2x2" : "winograd 4x4";
  const std::string direct = std::string("direct ") + name_of(operands);
  return depth ? direct + ", depth " + std::to_string(depth) : direct;
}

Choice choose_direct(const Family& family, const Form& form, const Limits& limits) {
  if (!form.quantized()) return {Method::direct, DType::f32};
  if (planes_pay(family, form, limits)) return {Method::byte_planes, DType::u8};
  const DepthUse use = family.packing.depth;
  if (!form.has_bytes() || limits.wide || (use == DepthUse::needed && limits.depth == 0)) {
    return {Method::direct, DType::i16};
  }
  return {Method::direct, DType::u8, use == DepthUse::ignored ? 0 : limits.depth};
}

Choice choose(const Family& family, const Form& form, const Limits& limits, const OutputSize& size) {
  if (const std::optional<DType> operands = band_operands(family, form, limits)) {
    return {Method::depthwise_bands, *operands};
  }
  if (suits_depthwise(form, limits)) return {Method::depthwise};
  Choice best = choose_direct(family, form, limits);
  if (!suits_winograd(family, form, limits)) return best;
  // Winograd's weights take up to eight times the memory of bytes, and its time depends most on the caches. So it must
  // be clearly faster than they are.
  constexpr double kMargin = 1.2;
  double least = cycles(family, form, limits, size, best) / (best.operands == DType::u8 ? kMargin : 1);
  for (int tile = 2; tile <= limits.winograd_tile; tile += 2) {
    const double cost = winograd_cycles(family.rates, form, size, tile);
    if (cost < least) least = cost, best = {.method = Method::winograd, .tile = tile};
  }
  return best;
}

bool depends_on_size(const Family& family, const Form& form, const Limits& limits) {
  return suits_winograd(family, form, limits);
}

double cycles(const Family& family, const Form& form, const Limits& limits, const OutputSize& size,
              const Choice& choice) {
  const Rates& rates = family.rates;
  const double weights = 1.0 * form.outputs * form.weights_per_output();
  const double products = weights * size.images * size.height * size.width;
  if (choice.method == Method::winograd) return winograd_cycles(rates, form, size, choice.tile);
  if (choice.method == Method::byte_planes) {
    return passes(form) * (products / rates.unbounded_bytes + weights / rates.weight_bytes);
  }
  if (choice.method != Method::direct) {
    return products / (choice.operands == DType::u8 ? rates.depthwise_bytes : rates.depthwise);
  }
  return products / direct_rate(rates, form, limits) + weights * size_of(form.weight_type) / rates.weight_bytes;
}

}  // namespace tidl::conv
