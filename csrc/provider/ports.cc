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
constexpr const char* kChangeTheModel = "; store the new values in the model, and compile again";

std::map<std::string, size_t> positions_by_name(const std::vector<const OrtValueInfo*>& values) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) positions[GetValueInfoName.get(values[i])] = i;
  }
  return positions;
}

std::vector<const HostValue*> initializers_of(const Region& region) {
  std::vector<const HostValue*> initializers;
  std::unordered_set<const HostValue*> seen(region.inputs.begin(), region.inputs.end());
  for (const HostNode* node : region.computation) {
    for (const HostValue* value : node->reads) {
      if (value->is_initializer && seen.insert(value).second) initializers.push_back(value);
    }
  }
  return initializers;
}

}  // namespace

Ports::Ports(const Region& region, const ReplacedWeights& replaced) {
  for (const HostValue* value : region.inputs) {
    input_aliases_.push_back(aliases_of(*value));
    input_types_.push_back(value->type().element);
  }
  for (const HostValue* value : region.outputs) {
    output_names_.emplace_back(value->name);
    output_types_.push_back(value->type().element);
  }
  const std::vector<const HostValue*> initializers = initializers_of(region);
  std::vector<std::string> names;
  for (const HostValue* value : initializers) names.emplace_back(value->name);
  const std::vector<std::string> shared = replaced.shared_among(names);
  for (const HostValue* value : initializers) {
    const bool is_shared = std::ranges::count(shared, value->name) > 0;
    if (!value->can_be_fed && !is_shared) continue;
    const HostTensor weight = value->initializer();
    const std::byte* stored = weight.bytes.size() >= kMinKeptBytes ? weight.bytes.data() : nullptr;
    weights_.push_back({std::string(value->name), value->can_be_fed, is_shared, checksum_of(weight.bytes), stored});
  }
}

bool Ports::has_shared_weights() const { return std::ranges::any_of(weights_, &Weight::is_shared); }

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
  for (Weight& weight : std::exchange(weights_, {})) {
    if (const auto found = inputs.find(weight.name); found != inputs.end()) {
      weights_.emplace_back(std::move(weight)).position = found->second;
    } else {
      require(!weight.is_shared, "the weight '", weight.name, "' is compiled in, so add_initializer cannot replace it",
              kChangeTheModel);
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

void Ports::check_weights(OrtKernelContext* context) {
  for (const Weight& weight : weights_) {
    if (!weight.is_listed && shared_weights_fit_) continue;
    const HostTensor fed = HostTensor::of(KernelContext_GetInput.get(context, weight.position));
    if (fed.bytes.data() == weight.stored || checksum_of(fed.bytes) == weight.checksum) continue;
    require(!weight.is_shared, "the weight '", weight.name,
            "' is compiled in, so add_initializer cannot give it other values than the model has", kChangeTheModel);
    fail("the input '", weight.name,
         "' has an initializer and was compiled as that constant, so it cannot be fed another value; remove the "
         "initializer from the model and compile again");
  }
  if (!shared_weights_fit_) shared_weights_fit_ = true;
}

}  // namespace tidl
