#include "ops/conv/packing.h"

#include <algorithm>
#include <cstring>

namespace tidl::conv {
namespace {

// Whether every set of weights that shares a 16-bit sum stays within +-128 for each sign.
template <int kDepth>
bool holds_bound(std::span<const int8_t> weights, int64_t channels) {
  constexpr int kBlock = 4 * kDepth;
  int16_t worst = 0;
  const auto check = [&](const int8_t* block) {
    int16_t positive[4] = {}, negative[4] = {};
    for (int i = 0; i < kBlock; ++i) {
      positive[i % 4] += std::max<int16_t>(block[i], 0);
      negative[i % 4] -= std::min<int16_t>(block[i], 0);
    }
    for (const int i : {0, 2}) {
      worst = std::max<int16_t>(worst, std::max(positive[i] + positive[i + 1], negative[i] + negative[i + 1]));
    }
  };
  for (const int8_t* tap = weights.data(); tap != weights.data() + weights.size(); tap += channels) {
    const int64_t whole = channels / kBlock * kBlock;
    for (int64_t first = 0; first < whole; first += kBlock) check(tap + first);
    int8_t rest[kBlock] = {};
    std::copy(tap + whole, tap + channels, rest);
    check(rest);
  }
  return worst <= 128;
}

int proven_depth(std::span<const int8_t> weights, int64_t channels, int promised) {
  if (promised >= 8 && holds_bound<8>(weights, channels)) return 8;
  if (promised >= 4 && holds_bound<4>(weights, channels)) return 4;
  if (promised >= 2 && holds_bound<2>(weights, channels)) return 2;
  return holds_bound<1>(weights, channels) ? 1 : 0;
}

int64_t groups_to_join(const Filter& filter) {
  int64_t best = 1;
  for (int64_t count = 2; filter.quantized() && count * (filter.outputs / filter.groups) <= kPanel; ++count) {
    if (filter.groups % count == 0) best = count;
  }
  return best;
}

Array join_groups(const Filter& filter, const Array& weights, int64_t count) {
  const Shape shape{filter.outputs, filter.taps[0], filter.taps[1], filter.group_inputs() * count};
  const int64_t taps = filter.taps[0] * filter.taps[1], bytes = filter.group_inputs() * size_of(weights.type);
  std::vector<std::byte> joined(element_count(shape) * size_of(weights.type));
  for (int64_t row = 0; row < filter.outputs * taps; ++row) {
    const int64_t place = row / taps / (filter.outputs / filter.groups) % count;
    std::memcpy(&joined[(row * count + place) * bytes], weights.data.get() + row * bytes, bytes);
  }
  return Array::copy_of(weights.type, shape, joined.data());
}

// Each output's weights are `runs` runs of `length`, and each run is padded to whole steps.
template <class Target, class Source>
void interleave(std::span<const Source> weights, int64_t runs, int64_t length, PackedFilter& packed) {
  constexpr int64_t kCount = 4 / sizeof(Target);
  const Source* source = weights.data();
  for (int64_t group = 0; group < packed.groups; ++group) {
    for (int64_t column = 0; column < packed.group_outputs; ++column) {
      const int64_t panel = packed.panel(group, column / kPanel * kPanel) - packed.data.data();
      Target* target = reinterpret_cast<Target*>(&packed.data[panel]) + column % kPanel * kCount;
      for (int64_t run = 0; run < runs; ++run) {
        for (int64_t step = 0; step < length / kCount; ++step, source += kCount, target += kPanel * kCount) {
          for (int i = 0; i < kCount; ++i) target[i] = source[i];
        }
        if (length % kCount == 0) continue;
        std::copy_n(source, length % kCount, target);
        source += length % kCount, target += kPanel * kCount;
      }
    }
  }
}

// Cuts the pieces wherever one more step could take any column's sum out of 32 bits.
std::vector<PackedFilter::Piece> cut_at_carries(const PackedFilter& packed, int64_t largest_code) {
  const auto budget = static_cast<int32_t>((INT32_MAX - 0xffff) / largest_code);
  const int64_t columns = packed.groups * round_up(packed.group_outputs, kPanel);
  std::vector<int32_t> spent(columns), cost(columns);
  std::vector<PackedFilter::Piece> cut;
  int64_t step = 0;
  for (const PackedFilter::Piece& piece : packed.pieces) {
    for (int32_t i = 0; i < piece.steps; ++i, ++step) {
      int32_t worst = 0;
      for (int64_t first = 0; first < columns; first += kPanel) {
        const auto* pair = reinterpret_cast<const int16_t*>(&packed.data[4 * (first * packed.steps + step * kPanel)]);
        for (int c = 0; c < kPanel; ++c) {
          cost[first + c] = std::abs(pair[2 * c]) + std::abs(pair[2 * c + 1]);
          worst = std::max(worst, spent[first + c] += cost[first + c]);
        }
      }
      const bool full = worst > budget;  // Never on the first step: one step always fits.
      if (full) {
        cut.back().carry = true;
        spent = cost;
      }
      if (full || i == 0) cut.push_back({piece.tap_y, piece.tap_x, i, 0, false});
      ++cut.back().steps;
    }
  }
  return cut;
}

}  // namespace

PackedFilter::PackedFilter(const Filter& filter, const Array& stored, const std::optional<WeightSums>& sums,
                           int promised_depth, const ConvKernels& kernels) {
  const int64_t joined = groups_to_join(filter);
  const Array weights = joined > 1 ? join_groups(filter, stored, joined) : stored;
  // The float depthwise kernel reads one channel for each column, so to it all channels are one group.
  const bool channelwise = filter.depthwise() && !filter.quantized();
  groups = channelwise ? 1 : filter.groups / joined;
  group_inputs = filter.group_inputs() * joined;
  group_outputs = filter.outputs / groups;

  // With under four channels a tap would not fill a step, so there the weights' sets run along a row of taps.
  const bool adjacent_taps = filter.groups == 1 && filter.taps[1] > 1 && filter.dilations[1] == 1;
  const bool narrow = adjacent_taps && group_inputs < 4;
  input_type = filter.quantized() ? DType::i16 : DType::f32;
  if (filter.input_format.type == DType::u8 && weights.type == DType::i8 && !sums->wide) {
    const int64_t set_run = narrow ? filter.taps[1] * group_inputs : group_inputs;
    if (kernels.needs_depth) depth = proven_depth(weights.as<int8_t>(), set_run, promised_depth);
    if (depth || !kernels.needs_depth || kernels.takes_depth_0) input_type = DType::u8;
  }

  joined_taps = narrow || (adjacent_taps && (depth == 0 || group_inputs % (4 * depth) == 0));
  const int64_t runs_across = joined_taps ? 1 : filter.taps[1], runs = filter.taps[0] * runs_across;
  const int64_t length = filter.taps[1] / runs_across * group_inputs;
  const auto run_steps = static_cast<int32_t>(divide_up(length * size_of(input_type), 4));
  for (int64_t run = 0; run < runs; ++run)
    pieces.push_back({run / runs_across, run % runs_across, 0, run_steps, false});
  steps = runs * run_steps + (input_type == DType::u8 && kernels.arrange_u8);

  data.resize(4 * element_count(Shape{groups, round_up(group_outputs, kPanel), steps}));
  if (input_type == DType::f32) {
    interleave<float>(weights.as<float>(), runs, length, *this);
  } else if (input_type == DType::u8) {
    interleave<int8_t>(weights.as<int8_t>(), runs, length, *this);
    for (size_t at = 0; kernels.arrange_u8 && at < data.size(); at += 4 * kPanel * steps)
      kernels.arrange_u8(&data[at], steps);
  } else {
    visit_integers(weights, [&](auto integers) { interleave<int16_t>(integers, runs, length, *this); });
    if (sums->wide) pieces = cut_at_carries(*this, filter.input_format.type == DType::u8 ? 255 : 32768);
    if (kernels.arrange_i16) kernels.arrange_i16(reinterpret_cast<int16_t*>(data.data()), std::ssize(data) / 2);
  }
}

}  // namespace tidl::conv
