#include "ops/numeric/float_layer.h"

#include <algorithm>

namespace tidl {
namespace {

// Calls visit(block, offset in the dense patch) for each block of a patch. The last goes first, so that a function
// that overruns a block spoils only values that it has already stored.
template <class Visit>
void for_each_block(Patch patch, int64_t channels, const Visit& visit) {
  if (patch.rows == 0 || patch.width == 0) return;
  if (patch.width == patch.stride) patch = Patch::run(patch.start, patch.rows * patch.width);
  if (patch.stride == channels && patch.start % channels + patch.width <= channels) {
    return visit(Block{patch.start / channels, patch.rows, patch.start % channels, patch.width}, 0);
  }
  for (int64_t row = patch.rows - 1; row >= 0; --row) {
    const int64_t start = patch.start + row * patch.stride, offset = row * patch.width;
    const int64_t channel = start % channels, head = channel ? std::min(channels - channel, patch.width) : 0;
    const int64_t body = (patch.width - head) / channels, tail = patch.width - head - body * channels;
    const int64_t body_row = start / channels + (head > 0);
    if (tail) visit(Block{body_row + body, 1, 0, tail}, offset + patch.width - tail);
    if (body) visit(Block{body_row, body, 0, channels}, offset + head);
    if (head) visit(Block{body_row - 1, 1, channel, head}, offset);
  }
}

const LayerSource& with_one_output(const LayerSource& source) {
  source.require_counts(1, SIZE_MAX, 1);
  return source;
}

}  // namespace

void Source::load(const Run& run, const Patch& patch, float* values) const {
  if (patch.rows == 0 || patch.width == 0) return;
  if (patch.stride % channels_ == 0 && patch.start % channels_ + patch.width <= channels_) {
    const std::byte* first_row = run.inputs[input_] + patch.start / channels_ * pitch_ * size_of(codec_->format().type);
    const Block block{0, patch.rows, patch.start % channels_, patch.width};
    return codec_->load(first_row, patch.stride / channels_ * pitch_, block, values);
  }
  for_each_block(patch, channels_, [&](const Block& block, int64_t offset) {
    codec_->load(run.inputs[input_], pitch_, block, values + offset);
  });
}

ScratchLayout PatchEpilogue::scratch() const {
  ScratchLayout layout;
  layout.add<std::byte>(function_->scratch_bytes());
  return layout;
}

void PatchEpilogue::finish(const Run& run, const Patch& patch, float* values, std::byte* scratch) const {
  for_each_block(patch, channels_,
                 [&](const Block& block, int64_t offset) { function_->finish(values + offset, block, run, scratch); });
}

FloatLayer::FloatLayer(const LayerSource& source, size_t min_inputs, size_t max_inputs)
    : kernels_(with_one_output(source).kernels),
      input_(source.inputs[0]->format, kernels_),
      output_(source.outputs[0]->format, kernels_),
      function_(source),
      plain_(!source.attributes.has("steps") && function_.own_inputs() == source.inputs.size()) {
  require(min_inputs <= own_inputs() && own_inputs() <= max_inputs, "wrong number of inputs");
}

std::vector<Shape> FloatLayer::output_shapes(Operands inputs) const {
  return {function_.output_shape(result_shape(inputs), inputs)};
}

Job FloatLayer::prepare(Operands inputs, Operands outputs) const {
  if (std::optional<Job> job = plain_ ? prepare_plain(inputs, outputs[0]) : std::nullopt) return *job;
  const Shape result = result_shape(inputs);
  return function_.prepare(result, inputs, outputs[0],
                           [&](std::shared_ptr<const FunctionEpilogue> function, ScratchLayout shared) {
                             return prepare_result(inputs, result, {std::move(function), result, shared});
                           });
}

}  // namespace tidl
