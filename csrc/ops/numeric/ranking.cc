// The positions of a line's largest or smallest values. Indices are exact, and equal values keep their order.
#include <algorithm>
#include <bit>

#include "ops/numeric/lines.h"

namespace tidl {
namespace {

void require_indices(const TensorDef& tensor) {
  require(tensor.format.type == DType::i64, "'", tensor.name, "' must be int64");
}

class ArgExtreme : public Layer {
 public:
  explicit ArgExtreme(const LayerSource& source)
      : input_((source.require_counts(1, 1, 1), source.inputs[0]->format), source.kernels),
        axes_(source.attributes),
        keep_axes_(source.attributes.integer("keep_axes", 0, 1)),
        sign_(source.attributes.integer("largest", 0, 1) ? 1.0f : -1.0f),
        last_(source.attributes.integer("last", 0, 1)) {
    require_indices(*source.outputs[0]);
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {axes_.reduced(inputs[0].shape, keep_axes_)};
  }

  Job prepare(Operands inputs, Operands) const override {
    const Lines lines(inputs[0].shape, axes_);
    require(lines.length() > 0, "an empty axis has no largest or smallest element");
    const Source source(input_, 0, inputs[0]);
    ScratchLayout layout;
    const auto values = layout.add<float>(lines.tile_floats());
    const auto run = [=, this](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        for (int64_t line = 0; line < tile.count; ++line) {
          const float* first = values.at(scratch) + lines.start(line, lines.length());
          run.output<int64_t>(0)[tile.first + line] = last_ ? find<true>(first, lines.length(), lines.stride(tile))
                                                            : find<false>(first, lines.length(), lines.stride(tile));
        }
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

 private:
  template <bool kLast>
  int64_t find(const float* values, int64_t length, int64_t stride) const {
    float best = sign_ * values[0];
    int64_t position = 0;
    for (int64_t i = 1; i < length; ++i) {
      const float value = sign_ * values[i * stride];
      position = (kLast ? value >= best : value > best) ? i : position;
      best = value > best ? value : best;
    }
    return position;
  }

  Codec input_;
  AxisRange axes_;
  bool keep_axes_;
  float sign_;
  bool last_;  // Which of equal values wins.
};

// The inputs are the data and k. The outputs are the values and their indices, best first.
class TopK : public Layer {
 public:
  explicit TopK(const LayerSource& source)
      : input_((source.require_counts(2, 2, 2), source.inputs[0]->format), source.kernels),
        store_(source),
        axes_(source.attributes),
        largest_(source.attributes.integer("largest", 0, 1)) {
    require(store_.own_inputs() == 2, "wrong number of inputs");
    require_indices(*source.inputs[1]);
    require_indices(*source.outputs[1]);
  }

  bool needs_value(size_t input) const override { return input == 1; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require(inputs[1].count() == 1, "k must be one number");
    const int64_t k = k_of(inputs), length = Lines(inputs[0].shape, axes_).length();
    require(0 <= k && k <= length, "cannot take ", k, " of ", length, " elements");
    const Shape shape = axes_.replaced(inputs[0].shape, Shape{k});
    return {shape, shape};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const Shape& shape = outputs[0].shape;
    return store_.prepare(shape, inputs, outputs[0],
                          [&](std::shared_ptr<const FunctionEpilogue> function, ScratchLayout shared) {
                            return prepare_ranking(inputs, {std::move(function), shape, shared});
                          });
  }

  Job prepare_ranking(Operands inputs, const PatchEpilogue& epilogue) const {
    const Lines lines(inputs[0].shape, axes_);
    const Source source(input_, 0, inputs[0]);
    const int64_t k = k_of(inputs), length = lines.length();
    ScratchLayout layout = epilogue.scratch();
    const auto values = layout.add<float>(lines.tile_floats()), best = layout.add<float>(lines.tile_lines() * k);
    const auto keys = layout.add<uint64_t>(length);
    const auto run = [=, this](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        const int64_t stride = lines.stride(tile);
        for (int64_t line = 0; line < tile.count; ++line) {
          const float* first = values.at(scratch) + lines.start(line, length);
          uint64_t* order = keys.at(scratch);
          for (int64_t i = 0; i < length; ++i) order[i] = uint64_t{rank(first[i * stride])} << 32 | i;
          std::partial_sort(order, order + k, order + length);
          int64_t* indices = run.output<int64_t>(1) + lines.patch({tile.first + line, 1}, k).start;
          for (int64_t i = 0; i < k; ++i) {
            const int64_t index = indices[i * lines.inner()] = static_cast<uint32_t>(order[i]);
            best.at(scratch)[lines.start(line, k) + i * stride] = first[index * stride];
          }
        }
        epilogue.finish(run, lines.patch(tile, k), best.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

 private:
  static int64_t k_of(Operands inputs) { return *static_cast<const int64_t*>(inputs[1].value); }

  // Lowest for the best value. The two zeros are equal, and NaN counts as larger than any number.
  uint32_t rank(float value) const {
    const uint32_t bits = std::bit_cast<uint32_t>(value + 0.0f), sign = 1u << 31;
    const uint32_t rising = value != value ? UINT32_MAX : bits & sign ? ~bits : bits | sign;
    return largest_ ? ~rising : rising;
  }

  Codec input_;
  Function store_;
  AxisRange axes_;
  bool largest_;
};

const bool registered = register_layer<ArgExtreme>("arg_extreme", {.inputs = "data",
                                                                   .formats = Formats::any,
                                                                   .traits = kPerFrame,
                                                                   .attributes = {kAxisRange,
                                                                                  {"keep_axes", Holds::integer},
                                                                                  {"largest", Holds::integer},
                                                                                  {"last", Holds::integer}}}) &&
                        register_layer<TopK>("top_k", {.inputs = "data, k; it gives values and indices",
                                                       .formats = Formats::any,
                                                       .attributes = {kAxisRange, {"largest", Holds::integer}}});

}  // namespace
}  // namespace tidl
