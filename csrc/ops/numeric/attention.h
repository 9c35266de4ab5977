// softmax(scale * query * key' + mask) * value, without ever holding the scores.
//
// A block of queries lies across the lanes of the vectors and meets the keys one block at a time. So the softmax needs
// no sum across lanes, and a block of scores never leaves the first-level cache.
#pragma once

#include "ops/numeric/matrices.h"

namespace tidl {

// All but the products, which are in floats or in integers.
class Attention : public FloatLayer {
 public:
  explicit Attention(const LayerSource& source);
  static LayerSchema schema();

 protected:
  static constexpr int64_t kKeyBlock = 128;  // Part of the arithmetic: the softmax is brought up to date after each.

  enum Input { kQuery, kKey, kValue, kMask };

  struct Sizes {
    Shape batch;
    int64_t queries, keys, head_size, channels;

    int64_t heads() const { return element_count(batch); }
    double products_per_query() const { return static_cast<double>(keys) * (head_size + channels); }
    int64_t multiply_accumulates() const { return std::min(products_per_query() * queries * heads(), 1e18); }
  };

  struct Plan {
    Sizes sizes;
    std::vector<Source> sources;
    std::vector<Matrices> inputs;
    Matrices output;
    PatchEpilogue epilogue;
    ScratchLayout layout;  // Of each thread's scratch, to which a subclass adds.
    ScratchLayout::Part<float> scores = {}, mask = {}, sums = {}, spare = {};

    Matrix load(const Run& run, Input input, int64_t head, const Extent& part, float* target) const {
      return inputs[input].load(sources[input], run, head, part, target);
    }
  };

  Plan plan_for(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const;
  // How many keys the queries before `end` may see, in whole blocks.
  int64_t visible_keys(const Sizes& sizes, int64_t end) const;
  static RunningSoftmax empty_softmax();
  // The part's rows are queries, and its columns keys. The scores of one key lie `pitch` apart from the next one's.
  void apply_masks(const Plan& plan, const Run& run, int64_t head, const Extent& part, int64_t pitch,
                   std::byte* scratch) const;
  // Divides the sums of the part, whose channels lie `pitch` apart, by the weights' totals, and stores them.
  void finish(const Plan& plan, const Run& run, int64_t head, const Extent& part, int64_t pitch,
              RunningSoftmax& softmax, std::byte* scratch) const;

  const float scale_;

 private:
  Sizes sizes_of(Operands inputs) const;
  Shape result_shape(Operands inputs) const final;

  std::vector<Codec> codecs_;
  std::vector<MatrixView> views_;
  MatrixView output_view_;
  bool causal_;
};

}  // namespace tidl
