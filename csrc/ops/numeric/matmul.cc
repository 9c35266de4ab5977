// The product of two batches of matrices, in floats.
#include <algorithm>

#include "ops/numeric/matrices.h"

namespace tidl {
namespace {

// A task's block of the product, and how many terms it takes at a time. Rows of 9 cache lines reach all sets of the
// cache.
constexpr int64_t kRows = 96, kColumns = 144, kTerms = 128;

class MatMul : public FloatLayer {
 public:
  explicit MatMul(const LayerSource& source)
      : FloatLayer(source, 2, 2),
        second_(source.inputs[1]->format, kernels_),
        a_(source.attributes, "a"),
        b_(source.attributes, "b"),
        output_view_(source.attributes, "output") {}

 private:
  Shape result_shape(Operands inputs) const override {
    const Shape a = a_.seen(inputs[0].shape), b = b_.seen(inputs[1].shape);
    require(a.back() == rows_of(b), "cannot multiply ", describe(a), " by ", describe(b));
    Shape shape = broadcast_together(batch_of(a), batch_of(b));
    shape.insert(shape.end(), {rows_of(a), b.back()});
    return output_view_.stored(shape);
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const Shape shape = output_view_.seen(result), batch = batch_of(shape);
    const int64_t rows = rows_of(shape), columns = shape.back(), terms = a_.seen(inputs[0].shape).back();
    const int64_t down = divide_up(rows, kRows), across = divide_up(columns, kColumns);
    const Matrices a(a_, inputs[0].shape, batch), b(b_, inputs[1].shape, batch), c(output_view_, result, batch);
    const Source a_source(input_, 0, inputs[0]), b_source(second_, 1, inputs[1]);
    ScratchLayout layout = epilogue.scratch();
    const auto a_part = layout.add<float>(kRows * kTerms), b_part = layout.add<float>(kTerms * kColumns);
    const auto sums = layout.add<float>(kRows * kColumns), spare = layout.add<float>(kTerms * kColumns);

    const auto multiply_block = [=, this](const Run& run, int64_t block, std::byte* scratch) {
      const int64_t index = block / (down * across), row = block / across % down * kRows;
      const int64_t column = block % across * kColumns;
      const Extent part{row, std::min(kRows, rows - row), column, std::min(kColumns, columns - column)};
      const Matrix product{sums.at(scratch), part.rows, part.columns, part.columns, 1};
      if (terms == 0) std::fill_n(product.values, part.rows * part.columns, 0.0f);
      for (int64_t k = 0; k < terms; k += kTerms) {
        const int64_t count = std::min(kTerms, terms - k);
        const Matrix left = a.load(a_source, run, index, {row, part.rows, k, count}, a_part.at(scratch));
        const Matrix right = b.load(b_source, run, index, {k, count, column, part.columns}, b_part.at(scratch))
                                 .by_rows(kernels_, spare.at(scratch), kColumns);
        kernels_.row.multiply({part.rows, part.columns, count, left.values, left.row_stride, left.column_stride,
                               right.values, right.row_stride, product.values, product.row_stride, k > 0});
      }
      c.finish(kernels_, epilogue, run, index, part, product, spare.at(scratch), scratch);
    };
    const int64_t blocks = element_count(batch) * down * across;
    const int64_t cost = std::min(rows, kRows) * std::min(columns, kColumns) * (terms / 8 + 1);
    const auto run = [=](const Run& run) {
      parallel_ranges(run, blocks, cost, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t block = first; block < end; ++block) multiply_block(run, block, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .multiply_accumulates = element_count(result) * terms};
  }

  Codec second_;
  MatrixView a_, b_, output_view_;
};

const bool registered =
    register_layer<MatMul>("matmul", {.inputs = "a, b",
                                      .formats = Formats::any,
                                      .traits = kFuses | kAccumulates,
                                      .attributes = {{"a_split", Holds::integer, kOptional},
                                                     {"a_order", Holds::integers, kOptional},
                                                     {"b_split", Holds::integer, kOptional},
                                                     {"b_order", Holds::integers, kOptional},
                                                     {"output_split", Holds::integer, kOptional},
                                                     {"output_order", Holds::integers, kOptional}}});

}  // namespace
}  // namespace tidl
