// Softmax along a range of axes.
#include "ops/numeric/lines.h"

namespace tidl {
namespace {

class Softmax : public FloatLayer {
 public:
  explicit Softmax(const LayerSource& source) : FloatLayer(source, 1, 1), axes_(source.attributes) {}

 private:
  Shape result_shape(Operands inputs) const override { return inputs[0].shape; }

  Job prepare_result(Operands inputs, const Shape& result, const Sink& sink) const override {
    const Lines lines(result, axes_);
    const Source source(input_, 0, inputs[0]);
    ScratchLayout layout = sink.scratch();
    const auto values = layout.add<float>(lines.tile_floats()), statistics = layout.add<float>(lines.tile_lines());
    const auto run = [=, &row = kernels_.row](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        const LineBlock block = lines.block(tile, values.at(scratch));
        float* statistic = statistics.at(scratch);
        source.load(run, lines.patch(tile), block.values);
        row.fold(Fold::max, block, statistic);
        row.shift_and_scale(block, statistic, nullptr);
        row.decay(block.values, block.count * block.length);
        row.fold(Fold::sum, block, statistic);
        for (int64_t line = 0; line < tile.count; ++line) statistic[line] = 1.0f / statistic[line];
        row.shift_and_scale(block, nullptr, statistic);
        sink.finish(run, lines.patch(tile), block.values, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  AxisRange axes_;
};

const bool registered = register_layer<Softmax>("softmax", Formats::any);

}  // namespace
}  // namespace tidl
