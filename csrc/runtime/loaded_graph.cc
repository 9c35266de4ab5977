#include "runtime/loaded_graph.h"

#include <cmath>

#include "runtime/batches.h"

namespace tidl {
namespace {

void check_format(const TensorDef& tensor) {
  const Format& format = tensor.format;
  require(format.scales.size() == format.zero_points.size(), "tensor '", tensor.name, "' has ", format.scales.size(),
          " scales but ", format.zero_points.size(), " zero points");
  if (!format.quantized()) return;
  require(format.type == DType::u8 || format.type == DType::i16, "tensor '", tensor.name, "' is ", name_of(format.type),
          ", which cannot have scales");
  for (const float scale : format.scales) {
    require(std::isnormal(scale) && scale > 0, "tensor '", tensor.name, "' has the scale ", scale,
            ", which is not a positive, normal number");
  }
  const auto [low, high] = format.codes();
  for (const int32_t zero_point : format.zero_points) {
    require(low <= zero_point && zero_point <= high, "tensor '", tensor.name, "' has the zero point ", zero_point,
            ", outside the range of ", name_of(format.type));
  }
}

void check_tensor(const TensorDef& tensor) {
  check_format(tensor);
  require(tensor.shape.size() <= kMaxRank, "tensor '", tensor.name, "' has rank ", tensor.shape.size(),
          "; the limit is ", kMaxRank);
  for (const int64_t size : tensor.shape) {
    require(-1 <= size && size <= kMaxElements, "tensor '", tensor.name, "' has the size ", size);
  }
  if (!tensor.constant) return;
  require(tensor.constant->type == tensor.format.type && tensor.constant->shape == tensor.shape, "the constant '",
          tensor.name, "' does not have its declared type and shape");
  const size_t channels = tensor.shape.empty() ? 1 : tensor.shape.back();
  require(!tensor.format.per_channel() || tensor.format.scales.size() == channels, "the constant '", tensor.name,
          "' has ", channels, " channels but ", tensor.format.scales.size(), " scales");
}

// Follows the graph in order, to see that each tensor is written once and before it is read.
class DataFlow {
 public:
  explicit DataFlow(const std::vector<TensorDef>& tensors) : tensors_(tensors) {
    for (const TensorDef& tensor : tensors) written_.push_back(tensor.constant.has_value());
  }

  std::vector<const TensorDef*> read(std::span<const int32_t> indices) const {
    const auto tensors = look_up(indices);
    for (const int32_t index : indices) {
      require(written_[index], "tensor '", tensors_[index].name, "' is read before it is written");
    }
    return tensors;
  }

  std::vector<const TensorDef*> write(std::span<const int32_t> indices) {
    const auto tensors = look_up(indices);
    for (const int32_t index : indices) {
      require(!written_[index], "tensor '", tensors_[index].name, "' is written twice");
      written_[index] = true;
    }
    return tensors;
  }

  void require_all_written() const {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      require(written_[index], "tensor '", tensors_[index].name, "' is never written");
    }
  }

 private:
  std::vector<const TensorDef*> look_up(std::span<const int32_t> indices) const {
    std::vector<const TensorDef*> tensors;
    for (const int32_t index : indices) {
      require(0 <= index && index < std::ssize(tensors_), "there is no tensor ", index);
      tensors.push_back(&tensors_[index]);
    }
    return tensors;
  }

  const std::vector<TensorDef>& tensors_;
  std::vector<bool> written_;
};

std::unique_ptr<Layer> create_layer(const LayerDef& layer, DataFlow& flow, const Kernels& kernels) {
  const auto kind = layer_kinds().find(layer.kind);
  require(kind != layer_kinds().end(), "this kind of layer is unknown; upgrade tidl-ep or compile the model again");
  require(!layer.outputs.empty(), "it has no output");
  const LayerSource source{layer.attributes, flow.read(layer.inputs), flow.write(layer.outputs), kernels};
  if (kind->second.schema.formats == Formats::float_only) {
    for (const auto* tensors : {&source.inputs, &source.outputs}) {
      for (const TensorDef* tensor : *tensors) {
        require(!tensor->format.quantized(), "it takes only floats, but '", tensor->name, "' is quantized");
      }
    }
  }
  kind->second.check(layer.attributes);
  return kind->second.create(source);
}

}  // namespace

LoadedGraph::LoadedGraph(GraphDef stored, const Kernels& kernels)
    : graph(std::move(stored)), kernels(kernels), decides_shape(graph.tensors.size()) {
  for (const TensorDef& tensor : graph.tensors) check_tensor(tensor);
  DataFlow flow(graph.tensors);
  flow.write(graph.inputs);
  for (LayerDef& layer : graph.layers) {
    layers.push_back(within(layer, [&] { return create_layer(layer, flow, kernels); }));
    keeps_frames_apart.push_back(tidl::keeps_frames_apart(layer));
    layer.attributes = {};
  }
  flow.require_all_written();
  flow.read(graph.outputs);
  stages = find_stages(graph);

  for (size_t index = layers.size(); index-- > 0;) {
    const LayerDef& layer = graph.layers[index];
    bool passes_on = false;
    for (const int32_t output : layer.outputs) passes_on |= decides_shape[output] && layers[index]->reads_elements();
    for (size_t input = 0; input < layer.inputs.size(); ++input) {
      if (passes_on || layers[index]->needs_value(input)) decides_shape[layer.inputs[input]] = true;
    }
  }
}

}  // namespace tidl
