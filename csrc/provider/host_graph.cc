#include "provider/host_graph.h"

#include <algorithm>

#include "base/error.h"

namespace tidl {

using namespace ort;

HostTensor HostTensor::of(const OrtValue* value) {
  require(value != nullptr, "ONNX Runtime gave no value for a tensor");
  HostTensor tensor;
  const int64_t* shape = nullptr;
  const size_t rank = GetTensorElementTypeAndShapeDataReference.get(value, &tensor.type, &shape);
  tensor.shape = {shape, rank};
  if (tensor.type != kText) {
    tensor.bytes = {static_cast<const std::byte*>(GetTensorData.get(value)), GetTensorSizeInBytes.get(value)};
  }
  return tensor;
}

HostType HostType::of_tensor(const OrtTypeInfo* info) {
  const TensorInfo* tensor = CastTypeInfoToTensorInfo.get(info);
  HostType type{GetTensorElementType.get(tensor), {}, {}};
  if (TensorTypeAndShape_HasShape(tensor)) {
    const size_t rank = GetDimensionsCount.get(tensor);
    GetDimensions(tensor, type.shape.emplace(rank).data(), rank);
    type.symbols.resize(rank);
    GetSymbolicDimensions(tensor, type.symbols.data(), rank);
  }
  return type;
}

const OrtTypeInfo* HostValue::type_info() const {
  const OrtTypeInfo* info = nullptr;
  const Owned<OrtStatus, ReleaseStatus> untyped(GetValueInfoTypeInfo.unchecked(handle, &info));
  return untyped ? nullptr : info;
}

HostType HostValue::type() const {
  const OrtTypeInfo* info = type_info();
  return info && GetOnnxTypeFromTypeInfo.get(info) == kTensorValue ? HostType::of_tensor(info) : HostType{};
}

HostTensor HostValue::initializer() const { return HostTensor::of(ValueInfo_GetInitializerValue.get(handle)); }

size_t HostAttribute::size() const {
  size_t size = 0;
  const Owned<OrtStatus, ReleaseStatus> too_small(ReadOpAttr.unchecked(handle, type, nullptr, 0, &size));
  return size;
}

void HostAttribute::read(void* destination, size_t size) const {
  if (size) ReadOpAttr.get(handle, type, destination, size);
}

std::string HostAttribute::bytes() const {
  std::string content(size(), '\0');
  read(content.data(), content.size());
  return content;
}

Owned<OrtValue, ReleaseValue> HostAttribute::tensor() const {
  return Owned<OrtValue, ReleaseValue>(OpAttr_GetTensorAttributeAsOrtValue.get(handle));
}

bool HostNode::is_custom() const {
  constexpr std::string_view kBuiltIn[] = {"", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc"};
  return !domain.starts_with("ai.onnx") && std::ranges::count(kBuiltIn, domain) == 0;
}

std::map<std::string, HostAttribute> HostNode::attributes() const {
  std::map<std::string, HostAttribute> found;
  for (const OrtOpAttr* attribute : list_of<OrtOpAttr>(Node_GetNumAttributes, Node_GetAttributes, handle)) {
    int type = 0;
    // The C interface has no type for a few attributes, such as Optional's. No offloaded operator has one.
    const Owned<OrtStatus, ReleaseStatus> unreadable(OpAttr_GetType.unchecked(attribute, &type));
    if (!unreadable && type != 0 && type != kGraph) found[OpAttr_GetName.get(attribute)] = {attribute, type};
  }
  return found;
}

std::map<std::string, const OrtGraph*> HostNode::bodies() const {
  std::vector<const OrtGraph*> graphs(Node_GetNumSubgraphs.get(handle));
  std::vector<Text> names(graphs.size());
  if (!graphs.empty()) Node_GetSubgraphs(handle, graphs.data(), graphs.size(), names.data());
  std::map<std::string, const OrtGraph*> found;
  for (size_t i = 0; i < graphs.size(); ++i) found[names[i]] = graphs[i];
  return found;
}

HostGraph::HostGraph(const OrtGraph* graph) : handle(graph) {
  const auto mark = [&](const auto& count, const auto& fill, bool HostValue::* flag) {
    std::vector<const HostValue*> marked;
    for (const OrtValueInfo* info : list_of<OrtValueInfo>(count, fill, graph)) {
      if (HostValue* value = intern(info)) {
        value->*flag = true;
        marked.push_back(value);
      }
    }
    return marked;
  };
  inputs = mark(Graph_GetNumInputs, Graph_GetInputs, &HostValue::can_be_fed);
  outputs = mark(Graph_GetNumOutputs, Graph_GetOutputs, &HostValue::is_output);
  initializers = mark(Graph_GetNumInitializers, Graph_GetInitializers, &HostValue::is_initializer);
  if (Graph_GetOnnxIRVersion.get(graph) < kFirstIrWithUnlistedWeights) {
    for (auto& [name, value] : values_) value.can_be_fed &= !value.is_initializer;
  }

  const auto handles = list_of<OrtNode>(Graph_GetNumNodes, Graph_GetNodes, graph);
  nodes.resize(handles.size());
  for (size_t position = 0; position < nodes.size(); ++position) {
    HostNode& node = nodes[position];
    node.handle = handles[position];
    node.position = position;
    node.name = Node_GetName.get(node.handle);
    node.op_type = Node_GetOperatorType.get(node.handle);
    node.domain = Node_GetDomain.get(node.handle);
    const auto read = [&](const OrtValueInfo* info) {
      HostValue* value = intern(info);
      if (value) {
        value->consumers.push_back(&node);
        node.reads.push_back(value);
      }
      return value;
    };
    for (const auto* info : list_of<OrtValueInfo>(Node_GetNumInputs, Node_GetInputs, node.handle)) {
      node.inputs.push_back(read(info));
    }
    for (const auto* info : list_of<OrtValueInfo>(Node_GetNumImplicitInputs, Node_GetImplicitInputs, node.handle)) {
      read(info);
    }
    for (const auto* info : list_of<OrtValueInfo>(Node_GetNumOutputs, Node_GetOutputs, node.handle)) {
      HostValue* value = intern(info);
      if (value) value->producer = &node;
      node.outputs.push_back(value);
    }
  }
  if (!is_body()) return;
  for (const HostNode& node : nodes) {
    for (const HostValue* value : node.reads) capture(values_.at(value->name));
  }
}

void HostGraph::capture(HostValue& value) {
  if (value.producer || value.is_initializer || value.can_be_fed || std::ranges::count(captured, &value)) return;
  captured.push_back(&value);
  value.can_be_fed = ValueInfo_IsOptionalGraphInput.get(value.handle);
  value.is_initializer = value.can_be_fed || ValueInfo_IsConstantInitializer.get(value.handle);
}

bool HostGraph::is_body() const { return Graph_GetParentNode.get(handle) != nullptr; }

std::string HostGraph::label() const {
  const auto results = list_of<OrtValueInfo>(Node_GetNumOutputs, Node_GetOutputs, Graph_GetParentNode.get(handle));
  const auto first = std::ranges::find_if(results, [](const OrtValueInfo* info) { return info != nullptr; });
  return std::string(Graph_GetName.get(handle)) + " of " + (first == results.end() ? "" : GetValueInfoName.get(*first));
}

HostValue* HostGraph::intern(const OrtValueInfo* info) {
  const std::string_view name = info ? GetValueInfoName.get(info) : "";
  if (name.empty()) return nullptr;
  HostValue& value = values_[name];
  value.handle = info;
  value.name = name;
  return &value;
}

const HostValue* HostGraph::find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

std::string HostGraph::model_path() const {
  const Text path = Graph_GetModelPath.get(handle);
  return path ? path : "";
}

}  // namespace tidl
