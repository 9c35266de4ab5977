// Running sums along an axis, added one after another.
#include "ops/numeric/lines.h"

namespace tidl {
namespace {

class CumulativeSum : public LineTransform {
 public:
  explicit CumulativeSum(const LayerSource& source)
      : LineTransform(source),
        exclusive_(source.attributes.integer("exclusive", 0, 1)),
        reverse_(source.attributes.integer("reverse", 0, 1)) {}

 private:
  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    return job_for(
        inputs[0], Lines(result, axes_), epilogue, epilogue.scratch(), [this](const LineBlock& block, std::byte*) {
          const int64_t apart = block.side_by_side ? 1 : block.length, stride = block.side_by_side ? block.count : 1;
          for (int64_t line = 0; line < block.count; ++line) scan(block.values + line * apart, block.length, stride);
        });
  }

  void scan(float* line, int64_t length, int64_t stride) const {
    float sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      float& value = line[(reverse_ ? length - 1 - i : i) * stride];
      const float before = sum;
      sum += value;
      value = exclusive_ ? before : sum;
    }
  }

  bool exclusive_, reverse_;
};

const bool registered = register_layer<CumulativeSum>(
    "cumulative_sum", {.inputs = "data",
                       .formats = Formats::any,
                       .traits = kFuses | kAccumulates,
                       .attributes = {kAxisRange, {"exclusive", Holds::integer}, {"reverse", Holds::integer}}});

}  // namespace
}  // namespace tidl
