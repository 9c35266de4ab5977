// (x - mean) / sqrt(variance + epsilon) along a range of axes. Scale and shift are left to the function.
#include <algorithm>
#include <cmath>

#include "ops/numeric/lines.h"

namespace tidl {
namespace {

class Normalize : public LineTransform {
 public:
  explicit Normalize(const LayerSource& source)
      : LineTransform(source),
        centre_(source.attributes.integer("centre", 0, 1)),
        epsilon_(source.attributes.real("epsilon")),
        group_(source.attributes.has("group") ? source.attributes.integer("group", 1, kMaxElements) : 1) {}

 private:
  Shape result_shape(Operands inputs) const override {
    require(group_ == 1 || (axes_.end + 1 == inputs[0].shape.size() && inputs[0].channels() % group_ == 0),
            "the channels of ", describe(inputs[0].shape), " do not fall into groups of ", group_);
    return inputs[0].shape;
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    const Lines lines(result, axes_, group_);
    ScratchLayout layout = epilogue.scratch();
    const auto statistics = layout.add<float>(lines.tile_lines());
    return job_for(inputs[0], lines, epilogue, layout, [=, this](const LineBlock& block, std::byte* scratch) {
      float* statistic = statistics.at(scratch);
      if (centre_) {
        average(Fold::sum, block, statistic);
        kernels_.row.shift_and_scale(block, statistic, nullptr);
      }
      average(Fold::sum_of_squares, block, statistic);
      for (int64_t line = 0; line < block.count; ++line) statistic[line] = 1 / std::sqrt(statistic[line] + epsilon_);
      kernels_.row.shift_and_scale(block, nullptr, statistic);
    });
  }

  // Gives each line the average over its group of lines.
  void average(Fold fold, const LineBlock& block, float* results) const {
    kernels_.row.fold(fold, block, results);
    for (float* group = results; group < results + block.count; group += group_) {
      float sum = 0;
      for (int64_t i = 0; i < group_; ++i) sum += group[i];
      std::fill_n(group, group_, sum / static_cast<float>(block.length * group_));
    }
  }

  bool centre_;
  float epsilon_;
  int64_t group_;  // How many neighbouring channels share their statistics.
};

const bool registered = register_layer<Normalize>(
    "normalize",
    {.inputs = "data",
     .formats = Formats::any,
     .traits = kFuses | kNormalises | kPerFrame,
     .attributes = {
         kAxisRange, {"centre", Holds::integer}, {"epsilon", Holds::real}, {"group", Holds::integer, kOptional}}});

}  // namespace
}  // namespace tidl
