// Softmax along a range of axes.
#include "ops/numeric/lines.h"
#include "ops/numeric/matrices.h"

namespace tidl {
namespace {

constexpr int64_t kShortLine = 100;

class Softmax : public LineTransform {
 public:
  explicit Softmax(const LayerSource& source) : LineTransform(source) {}

 private:
  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const Lines lines(result, axes_);
    ScratchLayout layout = epilogue.scratch();
    const auto statistics = layout.add<float>(lines.tile_lines());
    // Short lines fill the vectors only if they lie side by side.
    const bool transposes = lines.inner() == 1 && lines.length() < kShortLine;
    const auto columns = layout.add<float>(transposes * lines.tile_floats());
    return job_for(inputs[0], lines, epilogue, layout, [=, this](const LineBlock& block, std::byte* scratch) {
      if (!transposes) return apply(block, statistics.at(scratch));
      const Matrix rows{block.values, block.count, block.length, block.length, 1};
      const Matrix turned = rows.transposed().copy(kernels_, columns.at(scratch), block.count);
      apply({turned.values, block.count, block.length, true}, statistics.at(scratch));
      turned.transposed().copy(kernels_, block.values, block.length);
    });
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
};

const bool registered = register_layer<Softmax>("softmax", {.inputs = "data",
                                                            .formats = Formats::any,
                                                            .traits = kFuses | kNormalises | kPerFrame,
                                                            .attributes = {kAxisRange}});

}  // namespace
}  // namespace tidl
