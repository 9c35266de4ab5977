// Reduces a range of axes: sum, mean, sum of squares, maximum, minimum or product.
#include <algorithm>

#include "ops/numeric/lines.h"

namespace tidl {
namespace {

class Reduce : public FloatLayer {
 public:
  explicit Reduce(const LayerSource& source)
      : FloatLayer(source, 1, 1), axes_(source.attributes), keep_axes_(source.attributes.integer("keep_axes", 0, 1)) {
    constexpr Fold kFolds[] = {Fold::sum, Fold::sum, Fold::sum_of_squares, Fold::max, Fold::min, Fold::product};
    const int op = source.attributes.choice("op", {"mean", "sum", "sum_of_squares", "max", "min", "product"});
    mean_ = op == 0, fold_ = kFolds[op];
  }

 private:
  Shape result_shape(Operands inputs) const override { return axes_.reduced(inputs[0].shape, keep_axes_); }

  Job prepare_result(Operands inputs, const Shape&, const PatchEpilogue& epilogue) const override {
    const Lines lines(inputs[0].shape, axes_);
    if (fold_ == Fold::sum && axes_.end + 1 == inputs[0].shape.size()) {
      if (input_.format().type == DType::u8) return sum_codes(kernels_.row.add_columns_u8, inputs[0], lines, epilogue);
      if (input_.format().type == DType::i16)
        return sum_codes(kernels_.row.add_columns_i16, inputs[0], lines, epilogue);
    }
    if (fold_ == Fold::sum && lines.inner() > 1 && lines.tile_floats() > 2 * kPieceFloats) {
      return sum_rows(inputs[0], epilogue);
    }
    const Source source(input_, 0, inputs[0]);
    ScratchLayout layout = epilogue.scratch();
    const auto values = layout.add<float>(lines.tile_floats()), results = layout.add<float>(lines.tile_lines());
    const auto run = [=, this](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        kernels_.row.fold(fold_, lines.block(tile, values.at(scratch)), results.at(scratch));
        finish(run, epilogue, lines, tile, results.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "float"};
  }

  // The same sums for long lines side by side, which are read row by row instead of being loaded whole.
  Job sum_rows(const Operand& input, const PatchEpilogue& epilogue) const {
    const Lines lines(input.shape, axes_, kPieceFloats / kPartials / 2);
    const Source source(input_, 0, input);
    const int64_t width = lines.tile_lines(), rows = round_up(kPieceFloats / width, kPartials);
    ScratchLayout layout = epilogue.scratch();
    const auto values = layout.add<float>(rows * width), partials = layout.add<float>(kPartials * width);
    const auto results = layout.add<float>(width);
    const auto sum_tile = [=, this](const Run& run, const Tile& tile, std::byte* scratch) {
      const Patch whole = lines.patch(tile);
      const int64_t group = kPartials * tile.count;
      std::fill_n(results.at(scratch), tile.count, 0.0f);
      for (int64_t span = 0; span < whole.rows; span += kFoldSpan) {
        std::fill_n(partials.at(scratch), group, 0.0f);
        for (int64_t row = span, end = std::min(span + kFoldSpan, whole.rows); row < end; row += rows) {
          const Patch part{whole.start + row * whole.stride, std::min(rows, end - row), whole.width, whole.stride};
          source.load(run, part, values.at(scratch));
          for (int64_t i = 0, count = part.rows * part.width; i < count; i += group) {
            kernels_.row.accumulate(false, values.at(scratch) + i, std::min(group, count - i), partials.at(scratch));
          }
        }
        kernels_.row.fold(Fold::sum, {partials.at(scratch), tile.count, kPartials, true}, values.at(scratch));
        kernels_.row.accumulate(false, values.at(scratch), tile.count, results.at(scratch));
      }
      finish(run, epilogue, lines, tile, results.at(scratch), scratch);
    };
    const auto run = [=](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) { sum_tile(run, tile, scratch); });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "float rows"};
  }

  // The sum over all pixels of each channel's codes, which is exact and so may be taken in any order.
  template <class Code>
  Job sum_codes(void (*add_columns)(const Code*, int64_t, int64_t, int64_t, int32_t*), const Operand& input,
                const Lines& lines, const PatchEpilogue& epilogue) const {
    constexpr int64_t kWidth = 1024, kRows = 32768, kVectorCodes = 32;
    const int64_t channels = input.channels(), pitch = input.pitch, pixels = lines.length();
    const int64_t width = std::min(channels, kWidth), across = divide_up(channels, width);
    const int64_t images = element_count(std::span(input.shape).first(axes_.first));
    // Narrow pixels are summed several side by side, to fill whole vectors.
    int64_t abreast = 1;
    while (input.dense() && channels * abreast * 2 <= kWidth && channels * abreast % (4 * kVectorCodes)) abreast *= 2;

    ScratchLayout layout = epilogue.scratch();
    const auto partials = layout.add<int32_t>(width * abreast);
    const auto totals = layout.add<int64_t>(width);
    const auto results = layout.add<float>(width);
    const auto sum_part = [=, this](const Run& run, int64_t index, std::byte* scratch) {
      const int64_t image = index / across, first = index % across * width, count = std::min(width, channels - first);
      int64_t* total = totals.at(scratch);
      std::fill_n(total, count, 0);
      for (int64_t pixel = 0; pixel < pixels;) {
        const int64_t side = pixels - pixel >= abreast ? abreast : 1, rows = std::min((pixels - pixel) / side, kRows);
        int32_t* partial = partials.at(scratch);
        std::fill_n(partial, count * side, 0);
        add_columns(run.input<Code>(0) + (image * pixels + pixel) * pitch + first, pitch * side, rows, count * side,
                    partial);
        for (int64_t i = 0; i < side; ++i) {
          for (int64_t c = 0; c < count; ++c) total[c] += partial[i * count + c];
        }
        pixel += rows * side;
      }
      const Format& format = input_.format();
      for (int64_t c = 0; c < count; ++c) {
        const int64_t sum = total[c] - pixels * format.zero_point(first + c);
        results.at(scratch)[c] = static_cast<float>(sum) * format.scale(first + c);
      }
      finish(run, epilogue, lines, {image * channels + first, count}, results.at(scratch), scratch);
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, images * across, pixels * width / 8, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t index = first; index < end; ++index) sum_part(run, index, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "integer sums"};
  }

  void finish(const Run& run, const PatchEpilogue& epilogue, const Lines& lines, const Tile& tile, float* results,
              std::byte* scratch) const {
    if (mean_ && lines.length() > 0) {
      for (int64_t i = 0; i < tile.count; ++i) results[i] /= static_cast<float>(lines.length());
    }
    epilogue.finish(run, Patch::run(tile.first, tile.count), results, scratch);
  }

  AxisRange axes_;
  bool keep_axes_, mean_;
  Fold fold_;
};

// For int64 tensors, which are shapes and masks as a rule. Sums and products wrap around.
class ReduceIntegers : public Layer {
 public:
  explicit ReduceIntegers(const LayerSource& source)
      : axes_(source.attributes),
        keep_axes_(source.attributes.integer("keep_axes", 0, 1)),
        op_(static_cast<Op>(source.attributes.choice("op", {"sum", "product", "max", "min"}))) {
    source.require_counts(1, 1, 1);
    require(source.inputs[0]->format.type == DType::i64 && source.outputs[0]->format.type == DType::i64,
            "the input and the output must be int64");
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {axes_.reduced(inputs[0].shape, keep_axes_)};
  }

  Job prepare(Operands inputs, Operands) const override {
    return {.run = [this, lines = Lines(inputs[0].shape, axes_)](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte*) {
        for (int64_t line = tile.first; line < tile.first + tile.count; ++line) {
          run.output<int64_t>(0)[line] = fold(run.input<int64_t>(0), lines.patch({line, 1}).start, lines);
        }
      });
    }};
  }

 private:
  enum Op { kSum, kProduct, kMax, kMin };

  int64_t fold(const int64_t* values, int64_t start, const Lines& lines) const {
    constexpr int64_t kIdentities[] = {0, 1, INT64_MIN, INT64_MAX};
    int64_t result = kIdentities[op_];
    for (int64_t i = 0; i < lines.length(); ++i) {
      const int64_t value = values[start + i * lines.inner()];
      if (op_ == kSum) __builtin_add_overflow(result, value, &result);
      if (op_ == kProduct) __builtin_mul_overflow(result, value, &result);
      if (op_ == kMax) result = std::max(result, value);
      if (op_ == kMin) result = std::min(result, value);
    }
    return result;
  }

  AxisRange axes_;
  bool keep_axes_;
  Op op_;
};

const bool registered =
    register_layer<Reduce>("reduce",
                           {.inputs = "data",
                            .formats = Formats::any,
                            .traits = kFuses | kStreams | kAccumulates | kPerFrame,
                            .attributes = {kAxisRange, {"keep_axes", Holds::integer}, {"op", Holds::text}}}) &&
    register_layer<ReduceIntegers>("reduce_integers",
                                   {.inputs = "data",
                                    .formats = Formats::float_only,
                                    .attributes = {kAxisRange, {"keep_axes", Holds::integer}, {"op", Holds::text}}});

}  // namespace
}  // namespace tidl
