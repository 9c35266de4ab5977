// Running sums along an axis, added one after another.
#include "ops/numeric/lines.h"

namespace tidl {
namespace {

class CumulativeSum : public FloatLayer {
 public:
  explicit CumulativeSum(const LayerSource& source)
      : FloatLayer(source, 1, 1),
        axes_(source.attributes),
        exclusive_(source.attributes.integer("exclusive", 0, 1)),
        reverse_(source.attributes.integer("reverse", 0, 1)) {}

 private:
  Shape result_shape(Operands inputs) const override { return inputs[0].shape; }

  Job prepare_result(Operands inputs, const Shape& result, const Sink& sink) const override {
    const Lines lines(result, axes_);
    const Source source(input_, 0, inputs[0]);
    ScratchLayout layout = sink.scratch();
    const auto values = layout.add<float>(lines.tile_floats());
    const auto run = [=, this](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        for (int64_t line = 0; line < tile.count; ++line) {
          scan(values.at(scratch) + lines.start(line, lines.length()), lines.length(), lines.step(tile));
        }
        sink.finish(run, lines.patch(tile), values.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  void scan(float* line, int64_t length, int64_t step) const {
    float sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      float& value = line[(reverse_ ? length - 1 - i : i) * step];
      const float before = sum;
      sum += value;
      value = exclusive_ ? before : sum;
    }
  }

  AxisRange axes_;
  bool exclusive_, reverse_;
};

const bool registered = register_layer<CumulativeSum>("cumulative_sum", Formats::any);

}  // namespace
}  // namespace tidl
