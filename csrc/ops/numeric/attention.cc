// softmax(scale * query * key' + mask) * value, without ever holding the scores.
//
// A block of queries lies across the lanes of the vectors and meets the keys one block at a time. So the softmax needs
// no sum across lanes, keys and values are read in whatever order they are stored, and a block of scores never leaves
// the first-level cache.
#include <algorithm>
#include <limits>

#include "ops/numeric/matrices.h"

namespace tidl {
namespace {

constexpr int64_t kKeyBlock = 128;     // Part of the arithmetic: the softmax is brought up to date after each.
constexpr int64_t kTaskQueries = 256;  // Enough to make up for loading a head's keys and values.

struct Sizes {
  Shape batch;
  int64_t queries, keys, head_size, channels;
};

class Attention : public FloatLayer {
 public:
  explicit Attention(const LayerSource& source)
      : FloatLayer(source, 3, 4),
        output_view_(source.attributes, "output"),
        scale_(source.attributes.real("scale")),
        causal_(source.attributes.has("causal") && source.attributes.integer("causal", 0, 1)) {
    constexpr const char* kNames[] = {"query", "key", "value", "mask"};
    for (size_t input = 0; input < own_inputs(); ++input) {
      codecs_.emplace_back(source.inputs[input]->format, kernels_);
      views_.emplace_back(source.attributes, kNames[input]);
    }
  }

 private:
  enum Input { kQuery, kKey, kValue, kMask };

  struct Plan {
    Sizes sizes;
    std::vector<Source> sources;
    std::vector<Matrices> inputs;
    Matrices output;
    PatchEpilogue epilogue;
    ScratchLayout::Part<float> keys = {}, values = {}, queries = {}, scores = {}, mask = {}, sums = {}, spare = {};

    Matrix load(const Run& run, Input input, int64_t head, const Extent& part, float* target) const {
      return inputs[input].load(sources[input], run, head, part, target);
    }
  };

  Sizes sizes_of(Operands inputs) const {
    const auto seen = [&](Input input) { return views_[input].seen(inputs[input].shape); };
    const Shape query = seen(kQuery), key = seen(kKey), value = seen(kValue);
    require(query.back() == key.back(), "the queries ", describe(query), " do not match the keys ", describe(key));
    Shape scores = broadcast_together(batch_of(query), batch_of(key));
    scores.insert(scores.end(), {rows_of(query), rows_of(key)});
    if (views_.size() > kMask) scores = broadcast_together(scores, seen(kMask));
    require(scores.back() == rows_of(value), "the values ", describe(value), " do not match the keys ", describe(key));
    return {broadcast_together(batch_of(scores), batch_of(value)), rows_of(scores), scores.back(), key.back(),
            value.back()};
  }

  Shape result_shape(Operands inputs) const override {
    const Sizes sizes = sizes_of(inputs);
    Shape shape = sizes.batch;
    shape.insert(shape.end(), {sizes.queries, sizes.channels});
    return output_view_.stored(shape);
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const Sizes sizes = sizes_of(inputs);
    const auto plan =
        std::make_shared<Plan>(Plan{sizes, {}, {}, Matrices(output_view_, result, sizes.batch), epilogue});
    for (size_t input = 0; input < views_.size(); ++input) {
      plan->sources.emplace_back(codecs_[input], input, inputs[input]);
      plan->inputs.emplace_back(views_[input], inputs[input].shape, sizes.batch);
    }
    ScratchLayout layout = epilogue.scratch();
    plan->keys = layout.add<float>(element_count(Shape{sizes.keys, sizes.head_size}));
    plan->values = layout.add<float>(sizes.keys * sizes.channels);
    plan->queries = layout.add<float>(sizes.head_size * kQueryBlock);
    plan->scores = layout.add<float>(kKeyBlock * kQueryBlock);
    plan->mask = layout.add<float>(kKeyBlock * kQueryBlock);
    plan->sums = layout.add<float>(sizes.channels * kQueryBlock);
    plan->spare = layout.add<float>(std::max({sizes.head_size, sizes.channels, kKeyBlock}) * kQueryBlock);

    const int64_t heads = element_count(sizes.batch), parts = divide_up(sizes.queries, kTaskQueries);
    const int64_t part_queries = round_up(divide_up(sizes.queries, parts), kQueryBlock);
    const double products = static_cast<double>(sizes.keys) * (sizes.head_size + sizes.channels);
    const int64_t cost = std::min<double>(products * part_queries / 8, kMaxElements);
    const auto run = [=, this](const Run& run) {
      parallel_ranges(run, heads * parts, cost, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t task = first; task < end; ++task) {
          const int64_t query = task % parts * part_queries;
          attend(*plan, run, task / parts, query, std::min(query + part_queries, sizes.queries), scratch);
        }
      });
    };
    const int64_t multiply_accumulates = std::min(products * sizes.queries * heads, 1e18);
    return {.run = run, .thread_scratch = layout.bytes(), .multiply_accumulates = multiply_accumulates};
  }

  void attend(const Plan& plan, const Run& run, int64_t head, int64_t first, int64_t end, std::byte* scratch) const {
    const Sizes& sizes = plan.sizes;
    const Matrix keys = plan.load(run, kKey, head, {0, sizes.keys, 0, sizes.head_size}, plan.keys.at(scratch));
    const Matrix values = plan.load(run, kValue, head, {0, sizes.keys, 0, sizes.channels}, plan.values.at(scratch));
    float *queries = plan.queries.at(scratch), *scores = plan.scores.at(scratch), *sums = plan.sums.at(scratch);
    float* spare = plan.spare.at(scratch);
    for (int64_t query = first; query < end; query += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, end - query), lanes = round_up(count, kernels_.family.lanes);
      if (count < kQueryBlock) std::fill_n(queries, sizes.head_size * kQueryBlock, 0.0f);
      plan.load(run, kQuery, head, {query, count, 0, sizes.head_size}, spare)
          .transposed()
          .copy(kernels_, queries, kQueryBlock);
      scale(queries, sizes.head_size * kQueryBlock);

      RunningSoftmax softmax{};
      // Not minus infinity, from which a masked score could not be subtracted.
      std::ranges::fill(softmax.maxima, std::numeric_limits<float>::lowest());
      std::fill_n(sums, sizes.channels * kQueryBlock, 0.0f);
      const int64_t visible = causal_ ? std::min(sizes.keys, round_up(query + count, kKeyBlock)) : sizes.keys;
      for (int64_t key = 0; key < visible; key += kKeyBlock) {
        const int64_t block = std::min(kKeyBlock, visible - key);
        kernels_.row.multiply({block, lanes, sizes.head_size, keys.values + key * keys.row_stride, keys.row_stride,
                               keys.column_stride, queries, kQueryBlock, scores, kQueryBlock, false});
        apply_masks(plan, run, head, {query, count, key, block}, scratch);
        kernels_.row.weigh_scores(scores, block, lanes, softmax);
        if (key > 0)
          kernels_.row.shift_and_scale({sums, kQueryBlock, sizes.channels, true}, nullptr, softmax.corrections);
        kernels_.row.multiply({sizes.channels, lanes, block, values.values + key * values.row_stride,
                               values.column_stride, values.row_stride, scores, kQueryBlock, sums, kQueryBlock, true});
      }
      for (float& sum : softmax.sums) sum = sizes.keys ? 1 / sum : 0;
      kernels_.row.shift_and_scale({sums, kQueryBlock, sizes.channels, true}, nullptr, softmax.sums);
      plan.output.finish(kernels_, plan.epilogue, run, head, {query, count, 0, sizes.channels},
                         {sums, count, sizes.channels, 1, kQueryBlock}, spare, scratch);
    }
  }

  void scale(float* values, int64_t count) const {
    kernels_.row.shift_and_scale({values, 1, count, false}, nullptr, &scale_);
  }

  // The part's rows are queries, and its columns keys.
  void apply_masks(const Plan& plan, const Run& run, int64_t head, const Extent& part, std::byte* scratch) const {
    float *scores = plan.scores.at(scratch), *mask = plan.mask.at(scratch);
    if (views_.size() > kMask) {
      if (part.rows < kQueryBlock) std::fill_n(mask, part.columns * kQueryBlock, 0.0f);
      plan.load(run, kMask, head, part, plan.spare.at(scratch)).transposed().copy(kernels_, mask, kQueryBlock);
      kernels_.row.accumulate(false, mask, part.columns * kQueryBlock, scores);
    }
    for (int64_t key = 0; causal_ && key < part.columns; ++key) {
      const int64_t earlier_queries = std::clamp<int64_t>(part.column + key - part.row, 0, kQueryBlock);
      std::fill_n(scores + key * kQueryBlock, earlier_queries, -std::numeric_limits<float>::infinity());
    }
  }

  std::vector<Codec> codecs_;
  std::vector<MatrixView> views_;
  MatrixView output_view_;
  float scale_;
  bool causal_;
};

const bool registered =
    register_layer<Attention>("attention", {.inputs = "query, key, value, [mask]",
                                            .formats = Formats::any,
                                            .traits = kFuses,
                                            .attributes = {{"scale", Holds::real},
                                                           {"causal", Holds::integer, kOptional},
                                                           {"query_split", Holds::integer, kOptional},
                                                           {"query_order", Holds::integers, kOptional},
                                                           {"key_split", Holds::integer, kOptional},
                                                           {"key_order", Holds::integers, kOptional},
                                                           {"value_split", Holds::integer, kOptional},
                                                           {"value_order", Holds::integers, kOptional},
                                                           {"mask_split", Holds::integer, kOptional},
                                                           {"mask_order", Holds::integers, kOptional},
                                                           {"output_split", Holds::integer, kOptional},
                                                           {"output_order", Holds::integers, kOptional}}});

}  // namespace
}  // namespace tidl
