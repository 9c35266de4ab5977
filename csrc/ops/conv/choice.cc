#include "ops/conv/choice.h"

#include <algorithm>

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

bool suits_bands(const Family& family, const Form& form, const Limits& limits) {
  const int64_t stride = form.strides[0];
  const bool square = form.taps == Pair{3, 3} && form.strides[1] == stride;
  // A dilated row is not written from left to right, so nothing would cover what a partial vector spills.
  const bool whole_vectors = form.outputs % (family.packing.panel / 2) == 0;
  const bool spaced = form.dilations == Pair{1, 1} ? stride <= 2 : stride == 1 && whole_vectors;
  return family.packing.depthwise_band && form.quantized() && form.depthwise() && !limits.wide && square && spaced;
}

bool suits_winograd(const Family& family, const Form& form, const Limits& limits) {
  constexpr int64_t kMinChannels = 16;
  return family.rates.winograd > 0 && form.input_type == DType::u8 && form.weight_type == DType::i8 &&
         form.groups == 1 && form.taps == Pair{3, 3} && form.strides == Pair{1, 1} && form.dilations == Pair{1, 1} &&
         std::min(form.inputs, form.outputs) >= kMinChannels && limits.depth == 0 && !limits.wide &&
         limits.winograd_tile > 0;
}

// 0 where the direct method is faster.
int best_winograd_tile(const Form& form, const Limits& limits, const OutputSize& size) {
  // In multiplications for each pair of channels. Fetching a weight costs about as much as using it a few times.
  constexpr int64_t kFetchCost = 4, kTransformChannels = 12;
  const int64_t channels = std::min(form.inputs, form.outputs);
  int best = 0;
  int64_t least = 9 * (size.height * size.width + kFetchCost);
  for (int tile = 2; tile <= limits.winograd_tile; tile += 2) {
    const int64_t tiles = divide_up(size.height, tile) * divide_up(size.width, tile);
    const int64_t cost = (tile + 2) * (tile + 2) * (tiles + tiles * kTransformChannels / channels + kFetchCost);
    if (cost < least) least = cost, best = tile;
  }
  return best;
}

double direct_rate(const Rates& rates, const Form& form, const Limits& limits) {
  if (!form.quantized()) return form.depthwise() ? rates.float_depthwise : rates.floats;
  if (limits.wide) return rates.carrying;
  if (form.input_type != DType::u8 || form.weight_type != DType::i8) return rates.shorts;
  return limits.depth ? rates.bytes[std::min(limits.depth / 2, 2)] : rates.unbounded_bytes;
}

// Of the 4x4 tile, which all but the smallest images take.
double winograd_cycles(const Rates& rates, const Form& form, const OutputSize& size) {
  const double tiles = 1.0 * size.images * divide_up(size.height, 4) * divide_up(size.width, 4);
  const double weights = 36.0 * form.outputs * form.inputs;
  const double per_tile = weights / rates.winograd + rates.winograd_transform * (form.outputs + form.inputs);
  return tiles * per_tile + 2 * weights / rates.weight_bytes;
}

}  // namespace

std::string Choice::name() const {
  if (method == Method::depthwise) return "depthwise";
  if (method == Method::depthwise_bands) return "depthwise bands";
  if (method == Method::winograd) return tile == 2 ? "winograd 2x2" : "winograd 4x4";
  const std::string direct = std::string("direct ") + name_of(operands);
  return depth ? direct + ", depth " + std::to_string(depth) : direct;
}

Choice choose_direct(const Family& family, const Form& form, const Limits& limits) {
  if (!form.quantized()) return {Method::direct, DType::f32};
  const DepthUse use = family.packing.depth;
  const bool bytes = form.input_type == DType::u8 && form.weight_type == DType::i8 && !limits.wide;
  if (!bytes || (use == DepthUse::needed && limits.depth == 0)) return {Method::direct, DType::i16};
  return {Method::direct, DType::u8, use == DepthUse::ignored ? 0 : limits.depth};
}

Choice choose(const Family& family, const Form& form, const Limits& limits, const OutputSize& size) {
  if (suits_bands(family, form, limits)) return {Method::depthwise_bands};
  if (suits_depthwise(form, limits)) return {Method::depthwise};
  const int tile = suits_winograd(family, form, limits) ? best_winograd_tile(form, limits, size) : 0;
  return tile ? Choice{.method = Method::winograd, .tile = tile} : choose_direct(family, form, limits);
}

bool depends_on_size(const Family& family, const Form& form, const Limits& limits) {
  return suits_winograd(family, form, limits);
}

double cycles(const Family& family, const Form& form, const Limits& limits, const OutputSize& size) {
  const Rates& rates = family.rates;
  const double weights = 1.0 * form.outputs * form.weights_per_output();
  const double products = weights * size.images * size.height * size.width;
  if (form.quantized() && form.depthwise()) return products / rates.depthwise;
  if (suits_winograd(family, form, limits)) return winograd_cycles(rates, form, size);
  return products / direct_rate(rates, form, limits) + weights * size_of(form.weight_type) / rates.weight_bytes;
}

}  // namespace tidl::conv
