#include "ops/conv/epilogue.h"

#include <algorithm>
#include <cmath>

namespace tidl::conv {
namespace {

AlignedVector<float> channel_values(const Attributes& attributes, const std::string& name, int64_t channels,
                                    int panel) {
  const auto stored = attributes.array(name).as<float>();
  require(std::ssize(stored) == channels, "the attribute '", name, "' must hold one number for each output channel");
  AlignedVector<float> values(channels + panel);
  std::ranges::copy(stored, values.begin());
  return values;
}

bool holds_bytes(const Format& format, int64_t channels) {
  return format.type == DType::u8 && (!format.per_channel() || std::ssize(format.scales) == channels);
}

float code_of(float value, float multiplier, float zero_point) {
  const float code = std::fma(value, multiplier, zero_point);
  return std::rint(code > 0 ? std::min(code, 255.0f) : 0.0f);
}

}  // namespace

Offsets::Offsets(const Filter& filter, const std::optional<WeightSums>& sums, int centre, int panel)
    : lows(filter.outputs + panel), highs(sums && sums->wide ? lows.size() : 0) {
  for (int64_t c = 0; sums && c < filter.outputs; ++c) {
    const int64_t offset = centre * sums->at_one[c] - sums->at_zero[c];
    lows[c] = sums->wide ? static_cast<int16_t>(offset) : static_cast<int32_t>(offset);
    if (sums->wide) highs[c] = static_cast<int32_t>((offset - lows[c]) >> 16);
  }
}

ChannelTable::ChannelTable(const LayerSource& source, const Filter& filter, const std::optional<WeightSums>& sums,
                           const std::optional<LinearForm>& form)
    : panel(source.kernels.family.packing.panel) {
  biases = channel_values(source.attributes, "bias", filter.outputs, panel);
  scales =
      sums ? channel_values(source.attributes, "scales", filter.outputs, panel) : AlignedVector<float>(biases.size());
  if (!sums) return;

  const Format& output = source.outputs[0]->format;
  const Format* residual = form && form->residual ? &source.inputs[*form->residual]->format : nullptr;
  if (!form || !holds_bytes(output, filter.outputs) || (residual && !holds_bytes(*residual, filter.outputs))) return;
  for (auto* values : {&code_scales, &code_biases, &residual_scales, &highs}) values->resize(biases.size());
  lows.resize(filter.outputs + kSlack);
  for (int64_t c = 0; c < filter.outputs; ++c) {
    const float multiplier = 1 / output.scale(c), zero_point = static_cast<float>(output.zero_point(c));
    code_scales[c] = scales[c] * multiplier;
    code_biases[c] = std::fma(biases[c], multiplier, zero_point);
    if (residual) {
      residual_scales[c] = residual->scale(c) * multiplier;
      code_biases[c] = std::fma(static_cast<float>(-residual->zero_point(c)), residual_scales[c], code_biases[c]);
    }
    highs[c] = code_of(form->high, multiplier, zero_point);
    lows[c] = static_cast<uint8_t>(std::min(code_of(form->low, multiplier, zero_point), highs[c]));
    const double reach = static_cast<double>(sums->largest_total) * std::abs(code_scales[c]) +
                         std::abs(code_biases[c]) + 255.0 * std::abs(residual_scales[c]);
    clamps |= lows[c] > 0 || highs[c] < 255 || !(reach < 1e9);
  }
}

}  // namespace tidl::conv
