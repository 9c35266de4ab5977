// Attention with its products in floats. Keys and values are read in whatever order they are stored.
#include <algorithm>

#include "ops/numeric/attention.h"

namespace tidl {
namespace {

constexpr int64_t kTaskQueries = 256;  // Enough to make up for loading a head's keys and values.

class FloatAttention final : public Attention {
 public:
  using Attention::Attention;

 private:
  struct FloatPlan : Plan {
    ScratchLayout::Part<float> keys = {}, values = {}, queries = {};
  };

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const auto plan = std::make_shared<FloatPlan>(FloatPlan{plan_for(inputs, result, epilogue)});
    const Sizes& sizes = plan->sizes;
    plan->keys = plan->layout.add<float>(element_count(Shape{sizes.keys, sizes.head_size}));
    plan->values = plan->layout.add<float>(sizes.keys * sizes.channels);
    plan->queries = plan->layout.add<float>(sizes.head_size * kQueryBlock);

    const int64_t parts = divide_up(sizes.queries, kTaskQueries), tasks = sizes.heads() * parts;
    const int64_t part_queries = round_up(divide_up(sizes.queries, parts), kQueryBlock);
    const int64_t cost = std::min<double>(sizes.products_per_query() * part_queries / 8, kMaxElements);
    const auto run = [=, this](const Run& run) {
      parallel_ranges(run, tasks, cost, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t task = first; task < end; ++task) {
          const int64_t query = task % parts * part_queries;
          attend(*plan, run, task / parts, query, std::min(query + part_queries, plan->sizes.queries), scratch);
        }
      });
    };
    return {.run = run, .thread_scratch = plan->layout.bytes(), .multiply_accumulates = sizes.multiply_accumulates()};
  }

  void attend(const FloatPlan& plan, const Run& run, int64_t head, int64_t first, int64_t end,
              std::byte* scratch) const {
    const Sizes& sizes = plan.sizes;
    const Matrix keys = plan.load(run, kKey, head, {0, sizes.keys, 0, sizes.head_size}, plan.keys.at(scratch));
    const Matrix values = plan.load(run, kValue, head, {0, sizes.keys, 0, sizes.channels}, plan.values.at(scratch));
    float *queries = plan.queries.at(scratch), *scores = plan.scores.at(scratch), *sums = plan.sums.at(scratch);
    for (int64_t query = first; query < end; query += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, end - query), lanes = round_up(count, kernels_.family.lanes);
      if (count < lanes) std::fill_n(queries, sizes.head_size * lanes, 0.0f);
      plan.load(run, kQuery, head, {query, count, 0, sizes.head_size}, plan.spare.at(scratch))
          .transposed()
          .copy(kernels_, queries, lanes);
      kernels_.row.shift_and_scale({queries, 1, sizes.head_size * lanes, false}, nullptr, &scale_);

      RunningSoftmax softmax = empty_softmax();
      std::fill_n(sums, sizes.channels * lanes, 0.0f);
      for (int64_t key = 0, visible = visible_keys(sizes, query + count); key < visible; key += kKeyBlock) {
        const int64_t block = std::min(kKeyBlock, visible - key);
        kernels_.row.multiply({block, lanes, sizes.head_size, keys.values + key * keys.row_stride, keys.row_stride,
                               keys.column_stride, queries, lanes, scores, lanes, false});
        apply_masks(plan, run, head, {query, count, key, block}, lanes, scratch);
        kernels_.row.weigh_scores(scores, block, lanes, softmax);
        if (key > 0) kernels_.row.shift_and_scale({sums, lanes, sizes.channels, true}, nullptr, softmax.corrections);
        kernels_.row.multiply({sizes.channels, lanes, block, values.values + key * values.row_stride,
                               values.column_stride, values.row_stride, scores, lanes, sums, lanes, true});
      }
      finish(plan, run, head, {query, count, 0, sizes.channels}, lanes, softmax, scratch);
    }
  }
};

const bool registered = register_layer<FloatAttention>("attention", Attention::schema());

}  // namespace
}  // namespace tidl
