// Softmax along a range of axes.
#include "ops/numeric/lines.h"
#include "ops/numeric/matrices.h"

namespace tidl {
namespace {

constexpr int64_t kShortLine = 100;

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
    // Short lines fill the vectors only if they lie side by side.
    const bool transposes = lines.inner() == 1 && lines.length() < kShortLine;
    const auto columns = layout.add<float>(transposes * lines.tile_floats());
    const auto run = [=, this](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        if (transposes) {
          const Matrix rows{values.at(scratch), tile.count, lines.length(), lines.length(), 1};
          const Matrix turned = rows.transposed().copy(kernels_, columns.at(scratch), tile.count);
          apply({turned.values, tile.count, lines.length(), true}, statistics.at(scratch));
          turned.transposed().copy(kernels_, rows.values, lines.length());
        } else {
          apply(lines.block(tile, values.at(scratch)), statistics.at(scratch));
        }
        sink.finish(run, lines.patch(tile), values.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  void apply(const LineBlock& block, float* statistics) const {
    const RowKernels& row = kernels_.row;
    row.fold(Fold::max, block, statistics);
    row.shift_and_scale(block, statistics, nullptr);
    row.decay(block.values, block.count * block.length);
    row.fold(Fold::sum, block, statistics);
    row.invert(statistics, block.count);
    row.shift_and_scale(block, nullptr, statistics);
  }

  AxisRange axes_;
};

const bool registered = register_layer<Softmax>("softmax", Formats::any);

}  // namespace
}  // namespace tidl
