// Attention with both products on the 16-bit convolution kernel, which is twice as fast as floats on x86-64.
//
// The operands are scaled by their lengths at run time. So nothing is calibrated and nothing clips, and by the
// inequality of Cauchy and Schwarz no sum can leave 32 bits.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/conv.h"
#include "kernels/move.h"
#include "ops/numeric/attention.h"

namespace tidl {
namespace {

constexpr float kLength = 32767;      // Of each query, and of the longest key.
constexpr float kValueLength = 5760;  // Of a channel's longest block, whose weights may all be near 2^15.
constexpr float kLeastLength = 1e-15f;

constexpr int32_t kNoOffsets[kQueryBlock] = {};
constexpr std::array<float, kWrap + 1> kZeros = {};
constexpr std::array<float, kWrap + 1> kOnes = [] {
  std::array<float, kWrap + 1> ones;
  ones.fill(1);
  return ones;
}();

// NaN wins, and so spoils the result.
float larger(float a, float b) { return b > a || b != b ? b : a; }
float length_of(float squares) { return larger(kLeastLength, std::sqrt(squares)); }

class IntegerAttention final : public Attention {
 public:
  using Attention::Attention;

 private:
  struct IntegerPlan : Plan {
    int64_t words = 0;  // Of a query.
    std::vector<int64_t> key_origins = {}, channel_origins = {};
    // Shared, for all heads. Values lie as [channel][key]. A head's units are those of its channels, then the keys'.
    ScratchLayout::Part<int16_t> keys = {}, values = {};
    ScratchLayout::Part<float> units = {};
    // Each thread's.
    ScratchLayout::Part<float> loaded = {}, dense = {}, squares = {};
    ScratchLayout::Part<int16_t> codes = {}, queries = {}, weights = {};
  };

  struct Head {
    Head(const IntegerPlan& plan, const Run& run, int64_t index)
        : keys(plan.keys.at(run.shared_scratch) + index * plan.sizes.keys * plan.sizes.head_size),
          values(plan.values.at(run.shared_scratch) + index * plan.sizes.keys * plan.sizes.channels),
          value_units(plan.units.at(run.shared_scratch) + index * (plan.sizes.channels + 1)),
          key_unit(value_units + plan.sizes.channels) {}

    int16_t *keys, *values;
    float *value_units, *key_unit;
  };

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const auto plan = std::make_shared<IntegerPlan>(IntegerPlan{plan_for(inputs, result, epilogue)});
    const Sizes& sizes = plan->sizes;
    require(sizes.head_size > 0, "its queries have no channels");
    const int64_t heads = sizes.heads(), blocks = divide_up(sizes.queries, kQueryBlock);
    plan->words = divide_up(sizes.head_size, 2);
    for (int64_t key = 0; key < kKeyBlock; ++key) plan->key_origins.push_back(2 * key * sizes.head_size);
    for (int64_t c = 0; c < sizes.channels; ++c) plan->channel_origins.push_back(2 * c * sizes.keys);

    ScratchLayout shared = epilogue.shared_scratch(), &own = plan->layout;
    plan->keys = shared.add<int16_t>(element_count(Shape{heads, sizes.keys, sizes.head_size}));
    plan->values = shared.add<int16_t>(element_count(Shape{heads, sizes.keys, sizes.channels}));
    plan->units = shared.add<float>(heads * (sizes.channels + 1));
    const int64_t rows = std::max(sizes.keys, kQueryBlock), columns = std::max(2 * plan->words, sizes.channels);
    plan->loaded = own.add<float>(element_count(Shape{rows, columns}));
    plan->dense = own.add<float>(rows * columns);
    plan->squares = own.add<float>(std::max(rows, columns));
    plan->codes = own.add<int16_t>(rows * columns);
    plan->queries = own.add<int16_t>(2 * plan->words * kQueryBlock);
    plan->weights = own.add<int16_t>(kKeyBlock * kQueryBlock);

    const int64_t cost = std::min<double>(sizes.products_per_query(), kMaxElements / kQueryBlock);
    const auto run = [=, this](const Run& run) {
      parallel_ranges(run, heads, 4 * cost, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t head = first; head < end; ++head)
          round_keys(*plan, run, head, scratch), round_values(*plan, run, head, scratch);
      });
      parallel_ranges(run, heads * blocks, cost * kQueryBlock / 8, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t task = first; task < end; ++task)
          attend(*plan, run, task / blocks, task % blocks * kQueryBlock, scratch);
      });
    };
    return {.run = run,
            .thread_scratch = own.bytes(),
            .shared_scratch = shared.bytes(),
            .multiply_accumulates = sizes.multiply_accumulates()};
  }

  float* load_dense(const IntegerPlan& plan, const Run& run, Input input, int64_t head, const Extent& part,
                    std::byte* scratch) const {
    const Matrix matrix = plan.load(run, input, head, part, plan.loaded.at(scratch));
    const bool is_dense = matrix.column_stride == 1 && matrix.row_stride == matrix.columns;
    return is_dense ? matrix.values : matrix.copy(kernels_, plan.dense.at(scratch), matrix.columns).values;
  }

  void round(const float* values, int64_t rows, int64_t columns, int16_t* codes, int64_t pitch) const {
    kernels_.math.i16.store(values, {rows, columns, pitch, kOnes.data(), kZeros.data(), 1, {}},
                            reinterpret_cast<std::byte*>(codes));
  }

  void round_keys(const IntegerPlan& plan, const Run& run, int64_t index, std::byte* scratch) const {
    const int64_t count = plan.sizes.keys, size = plan.sizes.head_size;
    if (count == 0) return;
    float *keys = load_dense(plan, run, kKey, index, {0, count, 0, size}, scratch), *squares = plan.squares.at(scratch);
    kernels_.row.fold(Fold::sum_of_squares, {keys, count, size, false}, squares);
    const float length = length_of(std::accumulate(squares, squares + count, 0.0f, larger)), gain = kLength / length;
    kernels_.row.shift_and_scale({keys, 1, count * size, false}, nullptr, &gain);
    const Head head(plan, run, index);
    round(keys, count, size, head.keys, size);
    *head.key_unit = length / kLength;
  }

  void round_values(const IntegerPlan& plan, const Run& run, int64_t index, std::byte* scratch) const {
    const int64_t count = plan.sizes.keys, channels = plan.sizes.channels;
    const Head head(plan, run, index);
    float *units = head.value_units, *squares = plan.squares.at(scratch);
    std::fill_n(units, channels, 0.0f);
    if (count == 0) return;
    float* values = load_dense(plan, run, kValue, index, {0, count, 0, channels}, scratch);
    for (int64_t key = 0; key < count; key += kKeyBlock) {
      kernels_.row.fold(Fold::sum_of_squares,
                        {values + key * channels, channels, std::min(kKeyBlock, count - key), true}, squares);
      std::transform(units, units + channels, squares, units, larger);
    }
    float* gains = squares;
    for (int64_t c = 0; c < channels; ++c) {
      const float length = length_of(units[c]);
      gains[c] = kValueLength / length, units[c] = length / kValueLength;
    }
    kernels_.row.shift_and_scale({values, channels, count, true}, nullptr, gains);
    int16_t* codes = plan.codes.at(scratch);
    round(values, count, channels, codes, channels);
    kernels_.move.transpose({reinterpret_cast<const std::byte*>(codes), 2 * channels,
                             reinterpret_cast<std::byte*>(head.values), 2 * count, channels, count},
                            2);
  }

  // Packs them as a product's weights, and gives what one unit of each one's sums is worth.
  void round_queries(const IntegerPlan& plan, const Run& run, int64_t index, const Extent& part, int64_t lanes,
                     float* units, std::byte* scratch) const {
    float *queries = load_dense(plan, run, kQuery, index, part, scratch), *gains = plan.squares.at(scratch);
    const LineBlock lines{queries, part.rows, part.columns, false};
    kernels_.row.fold(Fold::sum_of_squares, lines, gains);
    const float key_unit = *Head(plan, run, index).key_unit;
    for (int64_t row = 0; row < part.rows; ++row) {
      const float length = length_of(gains[row]);
      gains[row] = kLength / length, units[row] = length / kLength * key_unit * scale_;
    }
    kernels_.row.shift_and_scale(lines, nullptr, gains);
    const int64_t pitch = 2 * plan.words, panel = kernels_.family.packing.panel;
    int16_t *codes = plan.codes.at(scratch), *packed = plan.queries.at(scratch);
    if (part.rows < lanes || part.columns < pitch) std::fill_n(codes, lanes * pitch, 0);
    round(queries, part.rows, part.columns, codes, pitch);
    for (int64_t row = 0; row < lanes; row += panel) {
      kernels_.move.transpose({reinterpret_cast<const std::byte*>(codes + row * pitch), 2 * pitch,
                               reinterpret_cast<std::byte*>(packed + row * pitch), 4 * panel, plan.words, panel},
                              4);
    }
    if (kernels_.conv.arrange_i16) kernels_.conv.arrange_i16(packed, lanes * pitch);
  }

  // results[row][lane] = units[lane] * the sum of a row's codes times the lane's weights.
  void multiply(const int16_t* codes, std::span<const int64_t> origins, const int16_t* weights, int64_t words,
                std::span<const float> units, float* results) const {
    const Segment whole{0, static_cast<int32_t>(words), false};
    Epilogue epilogue{};
    epilogue.offsets = kNoOffsets, epilogue.scales = units.data(), epilogue.biases = kZeros.data();
    epilogue.values = results;
    kernels_.conv.product_i16({.input = reinterpret_cast<const std::byte*>(codes),
                               .origins = origins.data(),
                               .rows = std::ssize(origins),
                               .segments = &whole,
                               .segment_count = 1,
                               .weights = reinterpret_cast<const std::byte*>(weights),
                               .words = words,
                               .columns = std::ssize(units),
                               .depth = 0},
                              epilogue);
  }

  void attend(const IntegerPlan& plan, const Run& run, int64_t index, int64_t query, std::byte* scratch) const {
    const Sizes& sizes = plan.sizes;
    const int64_t count = std::min(kQueryBlock, sizes.queries - query);
    const int64_t lanes = round_up(count, kernels_.family.packing.panel);
    const Head head(plan, run, index);
    float *scores = plan.scores.at(scratch), *sums = plan.sums.at(scratch), *block_sums = plan.spare.at(scratch);
    int16_t* weights = plan.weights.at(scratch);
    float units[kQueryBlock] = {}, shares[kQueryBlock];
    if (sizes.keys > 0) round_queries(plan, run, index, {query, count, 0, sizes.head_size}, lanes, units, scratch);

    RunningSoftmax softmax = empty_softmax();
    if (sizes.keys == 0) std::fill_n(sums, sizes.channels * lanes, 0.0f);
    for (int64_t key = 0, visible = visible_keys(sizes, query + count); key < visible; key += kKeyBlock) {
      const int64_t block = std::min(kKeyBlock, visible - key), words = divide_up(block, 2);
      multiply(head.keys + key * sizes.head_size, std::span(plan.key_origins).first(block), plan.queries.at(scratch),
               plan.words, std::span(units).first(lanes), scores);
      apply_masks(plan, run, index, {query, count, key, block}, lanes, scratch);
      kernels_.row.weigh_scores_in_integers(scores, block, lanes, softmax, shares, weights);
      if (kernels_.conv.arrange_i16) kernels_.conv.arrange_i16(weights, 2 * words * lanes);
      multiply(head.values + key, plan.channel_origins, weights, words, std::span(shares).first(lanes),
               key ? block_sums : sums);
      if (key == 0) continue;
      kernels_.row.shift_and_scale({sums, lanes, sizes.channels, true}, nullptr, softmax.corrections);
      kernels_.row.accumulate(false, block_sums, sizes.channels * lanes, sums);
    }
    kernels_.row.shift_and_scale({sums, sizes.channels, lanes, false}, nullptr, head.value_units);
    finish(plan, run, index, {query, count, 0, sizes.channels}, lanes, softmax, scratch);
  }
};

const bool registered = register_layer<IntegerAttention>("integer_attention", Attention::schema());

}  // namespace
}  // namespace tidl
