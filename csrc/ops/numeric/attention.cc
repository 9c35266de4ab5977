#include "ops/numeric/attention.h"

#include <algorithm>
#include <limits>

namespace tidl {

Attention::Attention(const LayerSource& source)
    : FloatLayer(source, 3, 4),
      scale_(source.attributes.real("scale")),
      output_view_(source.attributes, "output"),
      causal_(source.attributes.has("causal") && source.attributes.integer("causal", 0, 1)) {
  constexpr const char* kNames[] = {"query", "key", "value", "mask"};
  for (size_t input = 0; input < own_inputs(); ++input) {
    codecs_.emplace_back(source.inputs[input]->format, kernels_);
    views_.emplace_back(source.attributes, kNames[input]);
  }
}

LayerSchema Attention::schema() {
  return {.inputs = "query, key, value, [mask]",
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
                         {"output_order", Holds::integers, kOptional}}};
}

Attention::Sizes Attention::sizes_of(Operands inputs) const {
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

Shape Attention::result_shape(Operands inputs) const {
  const Sizes sizes = sizes_of(inputs);
  Shape shape = sizes.batch;
  shape.insert(shape.end(), {sizes.queries, sizes.channels});
  return output_view_.stored(shape);
}

Attention::Plan Attention::plan_for(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const {
  const Sizes sizes = sizes_of(inputs);
  Plan plan{sizes, {}, {}, Matrices(output_view_, result, sizes.batch), epilogue, epilogue.scratch()};
  for (size_t input = 0; input < views_.size(); ++input) {
    plan.sources.emplace_back(codecs_[input], input, inputs[input]);
    plan.inputs.emplace_back(views_[input], inputs[input].shape, sizes.batch);
  }
  plan.scores = plan.layout.add<float>(kKeyBlock * kQueryBlock);
  plan.mask = plan.layout.add<float>(kKeyBlock * kQueryBlock);
  plan.sums = plan.layout.add<float>(sizes.channels * kQueryBlock);
  plan.spare = plan.layout.add<float>(std::max({sizes.head_size, sizes.channels, kKeyBlock}) * kQueryBlock);
  return plan;
}

int64_t Attention::visible_keys(const Sizes& sizes, int64_t end) const {
  return causal_ ? std::min(sizes.keys, round_up(end, kKeyBlock)) : sizes.keys;
}

RunningSoftmax Attention::empty_softmax() {
  RunningSoftmax softmax{};
  // Not minus infinity, from which a masked score could not be subtracted.
  std::ranges::fill(softmax.maxima, std::numeric_limits<float>::lowest());
  return softmax;
}

void Attention::apply_masks(const Plan& plan, const Run& run, int64_t head, const Extent& part, int64_t pitch,
                            std::byte* scratch) const {
  float *scores = plan.scores.at(scratch), *mask = plan.mask.at(scratch);
  if (views_.size() > kMask) {
    const Matrix loaded = plan.load(run, kMask, head, part, plan.spare.at(scratch));
    if (loaded.row_stride == 0 && loaded.column_stride == 1) {  // The same for all queries, as one of padding is.
      kernels_.math.fill_rows(loaded.values, part.columns, pitch, mask);
    } else {
      if (part.rows < pitch) std::fill_n(mask, part.columns * pitch, 0.0f);
      loaded.transposed().copy(kernels_, mask, pitch);
    }
    kernels_.row.accumulate(false, mask, part.columns * pitch, scores);
  }
  for (int64_t key = 0; causal_ && key < part.columns; ++key) {
    const int64_t earlier_queries = std::clamp<int64_t>(part.column + key - part.row, 0, pitch);
    std::fill_n(scores + key * pitch, earlier_queries, -std::numeric_limits<float>::infinity());
  }
}

void Attention::finish(const Plan& plan, const Run& run, int64_t head, const Extent& part, int64_t pitch,
                       RunningSoftmax& softmax, std::byte* scratch) const {
  float* sums = plan.sums.at(scratch);
  for (float& sum : softmax.sums) sum = plan.sizes.keys ? 1 / sum : 0;
  kernels_.row.shift_and_scale({sums, pitch, part.columns, true}, nullptr, softmax.sums);
  plan.output.finish(kernels_, plan.epilogue, run, head, part, {sums, part.rows, part.columns, 1, pitch},
                     plan.spare.at(scratch), scratch);
}

}  // namespace tidl
