// The indices of the elements that are not zero, one row for each, in the order of the elements.
#include "ops/move/mover.h"

namespace tidl {
namespace {

class NonZero : public Layer {
 public:
  explicit NonZero(const LayerSource& source) {
    source.require_counts(1, 1, 1);
    type_ = source.inputs[0]->format.type;
    require(source.outputs[0]->format.type == DType::i64, "its output must be int64");
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require(!inputs[0].shape.empty(), "its input has no axis");
    return {{inputs[0].count(), std::ssize(inputs[0].shape)}};
  }

  Job prepare(Operands inputs, Operands) const override {
    return {.run = [type = type_, shape = inputs[0].shape, count = inputs[0].count()](const Run& run) {
      *run.rows_found = with_type(
          type, [&]<class T>(T) { return list(std::span(run.input<T>(0), count), shape, run.output<int64_t>(0)); });
    }};
  }

 private:
  template <class T>
  static int64_t list(std::span<const T> values, const Shape& shape, int64_t* rows) {
    int64_t found = 0;
    for (uint32_t position = 0; position < values.size(); ++position) {
      if (values[position] == 0) continue;
      int64_t* row = rows + found++ * shape.size();
      for (uint32_t axis = shape.size(), rest = position; axis-- > 0; rest /= static_cast<uint32_t>(shape[axis])) {
        row[axis] = rest % static_cast<uint32_t>(shape[axis]);
      }
    }
    return found;
  }

  DType type_;
};

const bool registered = register_layer<NonZero>(
    "nonzero",
    {.inputs = "data; it gives a row of indices for each", .formats = Formats::float_only, .traits = kFindsRows});

}  // namespace
}  // namespace tidl
