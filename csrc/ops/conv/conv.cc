// The layer for every product with constant weights: Conv, ConvTranspose, Gemm and MatMul.
#include <algorithm>
#include <mutex>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

// Gathers the whole result at the start of the shared scratch, for a function that broadcasts it.
class Collector final : public Finisher {
 public:
  explicit Collector(int64_t channels) : channels_(channels) {}

  size_t scratch_bytes() const override { return 0; }

  void finish(float* result, const Block& block, const Run& run, std::byte*) const override {
    float* target = reinterpret_cast<float*>(run.shared_scratch) + block.row * channels_ + block.channel;
    for (int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(result + row * block.channels, block.channels, target + row * channels_);
    }
  }

 private:
  int64_t channels_;
};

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

  Job prepare(Operands inputs, Operands outputs) const override {
    const Geometry geometry = filter_.geometry(inputs[0].shape);
    const Shape result = filter_.result_shape(inputs[0].shape);
    const Method& method = method_for_tile(by_shape_ ? best_winograd_tile(filter_, *sums_, geometry) : 0);
    Job job = result == outputs[0].shape ? method.prepare(geometry, inputs[0].pitch, outlet(inputs, outputs[0]), {})
                                         : prepare_broadcast(method, geometry, result, inputs, outputs[0]);
    job.multiply_accumulates = element_count(result) * filter_.weights_per_output();
    return job;
  }

 private:
  // Tile 0 is the method without Winograd. Each is packed when a plan first needs it.
  const Method& method_for_tile(int tile) const {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Method>& method = methods_[tile / 2];
    if (method) return *method;
    if (tile) {
      method = make_winograd(filter_, weights_, tile, kernels_);
    } else if (sums_ && suits_depthwise(filter_, *sums_)) {
      method = make_depthwise(filter_, weights_, kernels_);
    } else {
      method = make_direct(filter_, PackedFilter(filter_, weights_, sums_, depth_, kernels_), kernels_);
    }
    return *method;
  }

  Outlet outlet(Operands inputs, const Operand& output) const {
    if (!table_.code_scales.empty()) {
      const std::optional<size_t> residual = function_.linear_form()->residual;
      if (!residual || inputs[*residual].shape == output.shape) return {table_, output, residual, inputs};
    }
    return {table_, function_.prepare(inputs, output)};
  }

  Job prepare_broadcast(const Method& method, const Geometry& geometry, const Shape& result, Operands inputs,
                        const Operand& output) const {
    const Job apply = function_.prepare_broadcast(result, inputs, output);
    ScratchLayout shared;
    shared.add<float>(element_count(result));
    Job job = method.prepare(geometry, inputs[0].pitch, {table_, std::make_shared<Collector>(filter_.outputs)}, shared);
    job.run = [first = std::move(job.run), second = apply.run](const Run& run) {
      first(run);
      second(run);
    };
    job.thread_scratch = std::max(job.thread_scratch, apply.thread_scratch);
    job.shared_scratch = std::max(job.shared_scratch, apply.shared_scratch);
    return job;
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

const bool registered = register_layer<Conv>("conv", Formats::any);

}  // namespace
}  // namespace tidl::conv
