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

// With under four channels a tap would not fill a word, so there the weights' sets run along a row of taps.
bool is_narrow(const Filter& filter) { return filter.has_adjacent_taps() && filter.inputs < 4; }

int64_t groups_to_join(const Filter& filter, int panel) {
  int64_t best = 1;
  for (int64_t count = 2; filter.quantized() && count * (filter.outputs / filter.groups) <= panel; ++count) {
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

// Each output's weights are `runs` runs of `length`, and each run is padded to `run_words`.
template <class Target, class Source>
void interleave(std::span<const Source> weights, int64_t length, int64_t run_words, PackedFilter& packed) {
  constexpr int64_t kCount = 4 / sizeof(Target);
  const int64_t panel = packed.panel, word = panel * kCount, runs = packed.words / run_words;
  const Source* source = weights.data();
  for (int64_t group = 0; group < packed.groups; ++group) {
    for (int64_t column = 0; column < packed.group_outputs; ++column) {
      const int64_t start = packed.panel_at(group, column / panel * panel) - packed.data.data();
      Target* const first = reinterpret_cast<Target*>(&packed.data[start]) + column % panel * kCount;
      for (int64_t run = 0; run < runs; ++run) {
        Target* target = first + run * run_words * word;
        for (int64_t done = 0; done < length / kCount; ++done, source += kCount, target += word) {
          for (int i = 0; i < kCount; ++i) target[i] = source[i];
        }
        for (int i = 0; i < length % kCount; ++i) target[i] = *source++;
      }
    }
  }
}

// One product of bytes. By Horner's rule, the sums are multiplied by 256 before the passes of the next lower rank.
struct Pass {
  bool low_input, low_weight, shifts;
};

std::vector<Pass> passes_of(const Filter& filter) {
  if (filter.input_type == DType::u8) return {{false, false, true}, {false, true, false}};
  if (filter.weight_type == DType::i8) return {{false, true, true}, {true, true, false}};
  return {{false, false, true}, {false, true, false}, {true, false, true}, {true, true, false}};
}

// Each output's weights once for each pass, as signed bytes.
template <class Weight>
std::vector<int8_t> bytes_for(std::span<const Pass> passes, std::span<const Weight> weights, int64_t outputs) {
  const int64_t length = std::ssize(weights) / outputs;
  std::vector<int8_t> bytes(weights.size() * passes.size());
  int8_t* target = bytes.data();
  for (const Weight* source = weights.data(); source != weights.data() + weights.size(); source += length) {
    for (const Pass pass : passes) {
      const int rounding = pass.low_weight ? 0 : 128, shift = pass.low_weight ? 0 : 8;
      target = std::transform(source, source + length, target,
                              [=](Weight weight) { return static_cast<int8_t>((weight + rounding) >> shift); });
    }
  }
  return bytes;
}

// Cuts the pieces wherever one more word could take any column's sum out of 32 bits.
std::vector<PackedFilter::Piece> cut_at_carries(const PackedFilter& packed, int64_t largest_code) {
  const auto budget = static_cast<int32_t>((INT32_MAX - 0xffff) / largest_code);
  const int64_t panel = packed.panel, columns = packed.groups * round_up(packed.group_outputs, panel);
  std::vector<int32_t> spent(columns), cost(columns);
  std::vector<PackedFilter::Piece> cut;
  int64_t word = 0;
  for (const PackedFilter::Piece& piece : packed.pieces) {
    for (int32_t i = 0; i < piece.words; ++i, ++word) {
      int32_t worst = 0;
      for (int64_t first = 0; first < columns; first += panel) {
        const auto* pair = reinterpret_cast<const int16_t*>(&packed.data[4 * (first * packed.words + word * panel)]);
        for (int c = 0; c < panel; ++c) {
          cost[first + c] = std::abs(pair[2 * c]) + std::abs(pair[2 * c + 1]);
          worst = std::max(worst, spent[first + c] += cost[first + c]);
        }
      }
      const bool full = worst > budget;  // Never on the first word: one word always fits.
      if (full) {
        cut.back().carry = true;
        spent = cost;
      }
      if (full || i == 0) cut.push_back({piece.tap_y, piece.tap_x, i, 0, false});
      ++cut.back().words;
    }
  }
  return cut;
}

}  // namespace

int proven_depth(const Filter& filter, const Array& stored, int promised, const Family& family) {
  if (family.packing.depth == DepthUse::ignored || filter.input_type != DType::u8 || stored.type != DType::i8) return 0;
  const int64_t joined = groups_to_join(filter, family.packing.panel);
  const Array array = joined > 1 ? join_groups(filter, stored, joined) : stored;
  const std::span<const int8_t> weights = array.as<int8_t>();
  const int64_t run = is_narrow(filter) ? filter.taps[1] * filter.inputs : filter.group_inputs() * joined;
  if (promised >= 8 && holds_bound<8>(weights, run)) return 8;
  if (promised >= 4 && holds_bound<4>(weights, run)) return 4;
  if (promised >= 2 && holds_bound<2>(weights, run)) return 2;
  return holds_bound<1>(weights, run) ? 1 : 0;
}

PackedFilter::PackedFilter(const Filter& filter, const Array& stored, const Limits& limits, const Kernels& all)
    : panel(all.family.packing.panel) {
  const ConvKernels& kernels = all.conv;
  const Choice choice = choose_direct(all.family, filter, limits);
  input_type = choice.operands, depth = choice.depth, planes = choice.method == Choice::Method::byte_planes;
  const int64_t joined = groups_to_join(filter, panel);
  const Array weights = joined > 1 ? join_groups(filter, stored, joined) : stored;
  // The float depthwise kernel reads one channel for each column, so to it all channels are one group.
  const bool channelwise = filter.depthwise() && !filter.quantized();
  groups = channelwise ? 1 : filter.groups / joined;
  group_inputs = filter.group_inputs() * joined;
  group_outputs = filter.outputs / groups;

  joined_taps = is_narrow(filter) || (filter.has_adjacent_taps() && (depth == 0 || group_inputs % (4 * depth) == 0));
  const int64_t runs_across = joined_taps ? 1 : filter.taps[1], runs = filter.taps[0] * runs_across;
  const int64_t length = filter.taps[1] / runs_across * group_inputs;
  const int64_t unit = input_type == DType::u8 ? all.family.packing.word_unit : 1;
  const auto run_words = static_cast<int32_t>(round_up(divide_up(length * size_of(input_type), 4), unit));
  const std::vector<Pass> passes = planes ? passes_of(filter) : std::vector<Pass>(1);
  for (const Pass pass : passes) {
    for (int64_t run = 0; run < runs; ++run) {
      pieces.push_back(
          {run / runs_across, run % runs_across, 0, run_words, pass.shifts && run + 1 == runs, pass.low_input});
    }
  }
  words = std::ssize(pieces) * run_words;

  data.resize(4 * element_count(Shape{groups, round_up(group_outputs, panel), words}));
  if (input_type == DType::f32) {
    interleave<float>(weights.as<float>(), length, run_words, *this);
  } else if (input_type == DType::u8) {
    const auto split = [&](auto integers) { return bytes_for(passes, integers, filter.outputs); };
    const std::vector<int8_t> bytes = planes ? visit_integers(weights, split) : std::vector<int8_t>();
    interleave<int8_t>(planes ? std::span(bytes) : weights.as<int8_t>(), length, run_words, *this);
    if (kernels.arrange_u8) kernels.arrange_u8(reinterpret_cast<int8_t*>(data.data()), std::ssize(data));
  } else {
    visit_integers(weights, [&](auto integers) { interleave<int16_t>(integers, length, run_words, *this); });
    if (limits.wide) pieces = cut_at_carries(*this, filter.input_format.type == DType::u8 ? 255 : 32768);
    if (kernels.arrange_i16) kernels.arrange_i16(reinterpret_cast<int16_t*>(data.data()), std::ssize(data) / 2);
  }
}

}  // namespace tidl::conv
