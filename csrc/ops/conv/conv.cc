// The layer for every product with constant weights: Conv, ConvTranspose, Gemm and MatMul.
#include <mutex>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

Function checked_function(const LayerSource& source) {
  source.require_counts(1, SIZE_MAX, 1);
  Function function(source);
  require(function.own_inputs() == 1, "wrong number of inputs");
  return function;
}

class Conv final : public Layer {
 public:
  explicit Conv(const LayerSource& source)
      : function_(checked_function(source)),
        kernels_(source.kernels.conv),
        filter_(source),
        weights_(source.attributes.array("weights")),
        sums_(filter_.quantized() ? std::optional(WeightSums(filter_, weights_)) : std::nullopt),
        depth_(filter_.quantized() ? static_cast<int>(source.attributes.integer("depth", 0, 8)) : 0),
        table_(source, filter_, sums_, function_.linear_form()),
        by_shape_(sums_ && kernels_.needs_depth && depth_ == 0 && suits_winograd(filter_, *sums_)) {
    if (by_shape_) return;
    method_for_tile(0);
    weights_ = {};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {function_.output_shape(filter_.result_shape(inputs[0].shape), inputs)};
  }

  bool takes_pitched() const override { return true; }

  Bounds result_bounds() const override { return function_.bounds(); }

  Job prepare(Operands inputs, Operands outputs) const override { return prepare(inputs, outputs, true); }
  Job prepare_for_probe(Operands inputs, Operands outputs) const override { return prepare(inputs, outputs, false); }

 private:
  Job prepare(Operands inputs, Operands outputs, bool may_write_codes) const {
    const Geometry geometry = filter_.geometry(inputs[0].shape);
    const Shape result = filter_.result_shape(inputs[0].shape);
    const Method& method = method_for_tile(by_shape_ ? best_winograd_tile(filter_, *sums_, geometry) : 0);
    const auto compute = [&](Outlet outlet, ScratchLayout shared) {
      return method.prepare(geometry, inputs[0].pitch, std::move(outlet), shared);
    };
    const auto through_function = [&](std::shared_ptr<const Finisher> finisher, ScratchLayout shared) {
      return compute({table_, std::move(finisher)}, shared);
    };
    Job job = may_write_codes && writes_codes(result, inputs, outputs[0])
                  ? compute({table_, outputs[0], function_.linear_form()->residual, inputs}, {})
                  : function_.prepare(result, inputs, outputs[0], through_function);
    job.multiply_accumulates = element_count(result) * filter_.weights_per_output();
    return job;
  }

  // Tile 0 is the method without Winograd. Each is packed when a plan first needs it.
  const Method& method_for_tile(int tile) const {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Method>& method = methods_[tile / 2];
    if (method) return *method;
    if (tile) {
      method = make_winograd(filter_, weights_, tile, kernels_);
    } else if (sums_ && suits_depthwise_bands(filter_, *sums_, kernels_)) {
      method = make_depthwise_bands(filter_, weights_, kernels_);
    } else if (sums_ && suits_depthwise(filter_, *sums_)) {
      method = make_depthwise(filter_, weights_, kernels_);
    } else {
      method = make_direct(filter_, PackedFilter(filter_, weights_, sums_, depth_, kernels_), kernels_);
    }
    return *method;
  }

  // Whether the kernels can do the whole function in their registers.
  bool writes_codes(const Shape& result, Operands inputs, const Operand& output) const {
    if (table_.code_scales.empty() || result != output.shape) return false;
    const std::optional<size_t> residual = function_.linear_form()->residual;
    return !residual || inputs[*residual].shape == result;
  }

  const Function function_;
  const ConvKernels& kernels_;
  const Filter filter_;
  Array weights_;  // Kept only while the method depends on the shape.
  const std::optional<WeightSums> sums_;
  const int depth_;
  const ChannelTable table_;
  const bool by_shape_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Method> methods_[3];
};

const bool registered =
    register_layer<Conv>("conv", {.inputs = "image",
                                  .formats = Formats::any,
                                  .traits = kFuses | kWeighted | kStreams,
                                  .attributes = {{"weights", Holds::numbers, kRequired,
                                                  "float32, int8 or int16; outputs, height, width, inputs of a group"},
                                                 {"bias", Holds::reals},
                                                 {"groups", Holds::integer},
                                                 {"strides", Holds::integers},
                                                 {"dilations", Holds::integers},
                                                 {"pads", Holds::integers},
                                                 {"padding", Holds::text},
                                                 {"scales", Holds::reals, kOptional, "with integer weights"},
                                                 {"depth", Holds::integer, kOptional}}});

}  // namespace
}  // namespace tidl::conv
