// The layer for every product with constant weights: Conv, ConvTranspose, Gemm and MatMul.
#include <mutex>

#include "ops/conv/methods.h"
#include "ops/conv/packing.h"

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
        kernels_(source.kernels),
        filter_(source),
        weights_(source.attributes.array("weights")),
        sums_(filter_.quantized() ? std::optional(WeightSums(filter_, weights_)) : std::nullopt),
        limits_(limits_of(source)),
        table_(source, filter_, sums_, function_.linear_form()) {
    const std::optional<OutputSize> size = declared_size(source);
    if (!size && depends_on_size(kernels_.family, filter_, limits_)) return;
    fixed_ = choose(kernels_.family, filter_, limits_, size.value_or(OutputSize{}));
    packed_for(*fixed_);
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
  struct Packed {
    std::unique_ptr<Method> method;
    Offsets offsets;
  };

  // The artifact's depth is checked, so no result ever depends on it.
  Limits limits_of(const LayerSource& source) const {
    if (!sums_) return {};
    const int promised = static_cast<int>(source.attributes.integer("depth", 0, 8));
    return sums_->limits(proven_depth(filter_, weights_, promised, kernels_.family));
  }

  // If the compiler knew the height and the width. An open batch counts as one image.
  static std::optional<OutputSize> declared_size(const LayerSource& source) {
    const Shape& shape = source.outputs[0]->shape;
    if (shape.size() != 4 || shape[1] < 0 || shape[2] < 0) return std::nullopt;
    const OutputSize size{std::max<int64_t>(shape[0], 1), shape[1], shape[2]};
    element_count(Shape{size.images, size.height, size.width});
    return size;
  }

  Job prepare(Operands inputs, Operands outputs, bool may_write_codes) const {
    const Geometry geometry = filter_.geometry(inputs[0].shape);
    const Shape result = filter_.result_shape(inputs[0].shape);
    const Choice choice = fixed_ ? *fixed_ : choose(kernels_.family, filter_, limits_, geometry.size());
    const Packed& packed = packed_for(choice);
    const auto compute = [&](ConvEpilogue epilogue, ScratchLayout shared) {
      return packed.method->prepare(geometry, inputs[0].pitch, std::move(epilogue), shared);
    };
    const auto through_function = [&](std::shared_ptr<const FunctionEpilogue> function, ScratchLayout shared) {
      return compute({table_, packed.offsets, std::move(function)}, shared);
    };
    Job job = may_write_codes && writes_codes(result, inputs, outputs[0])
                  ? compute({table_, packed.offsets, outputs[0], function_.linear_form()->residual, inputs}, {})
                  : function_.prepare(result, inputs, outputs[0], through_function);
    job.multiply_accumulates = element_count(result) * filter_.weights_per_output();
    job.method = choice.name();
    return job;
  }

  // A layer's choices differ at most in Winograd's tile.
  const Packed& packed_for(const Choice& choice) const {
    const std::lock_guard lock(mutex_);
    std::optional<Packed>& packed = packed_[choice.tile / 2];
    if (packed) return *packed;
    std::unique_ptr<Method> method = pack(choice);
    Offsets offsets(filter_, sums_, method->centre(), table_.panel);
    return packed.emplace(Packed{std::move(method), std::move(offsets)});
  }

  std::unique_ptr<Method> pack(const Choice& choice) const {
    switch (choice.method) {
      case Choice::Method::winograd:
        return make_winograd(filter_, weights_, choice.tile, kernels_);
      case Choice::Method::depthwise_bands:
        return make_depthwise_bands(filter_, weights_, choice.operands, kernels_);
      case Choice::Method::depthwise:
        return make_depthwise(filter_, weights_, kernels_);
      default:
        return make_direct(filter_, weights_, limits_, kernels_);
    }
  }

  // Whether the kernels can do the whole function in their registers.
  bool writes_codes(const Shape& result, Operands inputs, const Operand& output) const {
    if (table_.code_scales.empty() || result != output.shape) return false;
    const std::optional<size_t> residual = function_.linear_form()->residual;
    return !residual || inputs[*residual].shape == result;
  }

  const Function function_;
  const Kernels& kernels_;
  const Filter filter_;
  Array weights_;  // Kept only if the method depends on sizes that are open. Each is then packed by its first plan.
  const std::optional<WeightSums> sums_;
  const Limits limits_;
  const ChannelTable table_;
  std::optional<Choice> fixed_;
  mutable std::mutex mutex_;
  mutable std::optional<Packed> packed_[3];
};

const bool registered =
    register_layer<Conv>("conv", {.inputs = "image",
                                  .formats = Formats::any,
                                  .traits = kFuses | kWeighted | kStreams | kPerFrame,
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
