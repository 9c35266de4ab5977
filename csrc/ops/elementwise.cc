// A function of the layer's inputs, which broadcast. Without steps it converts its one input to the output's format.
#include "ops/function.h"

namespace tidl {
namespace {

class Elementwise final : public Layer {
 public:
  explicit Elementwise(const LayerSource& source) : function_(Function::standalone(source)) {
    source.require_counts(1, source.inputs.size(), 1);
  }

  std::vector<Shape> output_shapes(Operands inputs) const override { return {function_.output_shape({}, inputs)}; }
  Job prepare(Operands inputs, Operands outputs) const override {
    return function_.prepare_standalone(inputs, outputs[0]);
  }
  Bounds result_bounds() const override { return function_.bounds(); }
  bool keeps_values() const override { return !function_.has_steps(); }
  bool takes_pitched() const override { return true; }

 private:
  Function function_;
};

const bool registered = register_layer<Elementwise>(
    "elementwise", {.inputs = "only the function's operands; without steps, one tensor to convert",
                    .formats = Formats::any,
                    .traits = kTakesFunction | kStreams | kCheap | kPerFrame});

}  // namespace
}  // namespace tidl
