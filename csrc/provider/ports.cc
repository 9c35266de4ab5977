#include "provider/ports.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "runtime/checksum.h"

namespace tidl {
namespace {

using namespace ort;

// ONNX Runtime moves small initializers, and a caller's array might later get their first address.
constexpr size_t kMinKeptBytes = 1024;

std::map<std::string, size_t> positions_by_name(const std::vector<const OrtValueInfo*>& values) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) positions[GetValueInfoName.get(values[i])] = i;
  }
  return positions;
}

}  // namespace

Ports::Ports(const Region& region) {
  for (const HostValue* value : region.inputs) {
    input_aliases_.push_back(aliases_of(*value));
    input_types_.push_back(value->type().element);
  }
  for (const HostValue* value : region.outputs) {
    output_names_.emplace_back(value->name);
    output_types_.push_back(value->type().element);
  }
  std::unordered_set<const HostValue*> seen(region.inputs.begin(), region.inputs.end());
  for (const HostNode* node : region.computation) {
    for (const HostValue* value : node->reads) {
      if (!value->can_be_fed || !value->is_initializer || !seen.insert(value).second) continue;
      const HostTensor weight = value->initializer();
      const std::byte* stored = weight.bytes.size() >= kMinKeptBytes ? weight.bytes.data() : nullptr;
      weights_.push_back({std::string(value->name), checksum_of(weight.bytes), stored});
    }
  }
}

void Ports::connect(const OrtNode* fused_node) {
  constexpr const char* kRemedy = "; compile and run at the same graph optimisation level";
  const auto inputs = positions_by_name(list_of<OrtValueInfo>(Node_GetNumInputs, Node_GetInputs, fused_node));
  auto outputs = positions_by_name(list_of<OrtValueInfo>(Node_GetNumOutputs, Node_GetOutputs, fused_node));
  node_name_ = Node_GetName.get(fused_node);
  for (const Aliases& names : input_aliases_) {
    const auto name = std::ranges::find_if(names, [&](const std::string& name) { return inputs.contains(name); });
    require(name != names.end(), "ONNX Runtime does not pass '", names[0], "' to its subgraph", kRemedy);
    input_names_.push_back(*name);
    input_positions_.push_back(inputs.at(*name));
  }
  for (size_t index = 0; index < output_names_.size(); ++index) {
    const auto found = outputs.extract(output_names_[index]);
    output_positions_.push_back(found ? found.mapped() : SIZE_MAX);
    if (found) wanted_outputs_.push_back(index);
  }
  if (!outputs.empty()) fail("no subgraph computes '", outputs.begin()->first, "'", kRemedy);
  for (ListedWeight& weight : std::exchange(weights_, {})) {
    if (const auto found = inputs.find(weight.name); found != inputs.end()) {
      weights_.emplace_back(std::move(weight)).position = found->second;
    } else {
      unchecked_weights_.push_back(weight.name);
    }
  }
}

HostTensor Ports::input(OrtKernelContext* context, size_t index) const {
  return HostTensor::of(KernelContext_GetInput.get(context, input_positions_[index]));
}

void* Ports::output(OrtKernelContext* context, size_t index, std::span<const int64_t> shape) const {
  const size_t position = output_positions_[index];
  return GetTensorMutableData.get(KernelContext_GetOutput.get(context, position, shape.data(), shape.size()));
}

void Ports::check_weights(OrtKernelContext* context) const {
  for (const ListedWeight& weight : weights_) {
    const HostTensor fed = HostTensor::of(KernelContext_GetInput.get(context, weight.position));
    require(fed.bytes.data() == weight.stored || checksum_of(fed.bytes) == weight.checksum, "the input '", weight.name,
            "' has an initializer and was compiled as that constant, so it cannot be fed another value; remove the "
            "initializer from the model and compile again");
  }
}

}  // namespace tidl
