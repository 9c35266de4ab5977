#include "provider/onnx_export.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace tidl {
namespace {

using namespace ort;

constexpr size_t kMaxModelBytes = (size_t{1} << 31) - 1;  // Protocol Buffers' limit.

// The field numbers of onnx.proto.
enum ModelField { kIrVersion = 1, kModelGraph = 7, kOpsetImport = 8 };
enum OpsetField { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField { kNode = 1, kGraphName = 2, kInitializer = 5, kGraphInput = 11, kGraphOutput = 12, kValueInfo = 13 };
enum NodeField { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kOpType = 4, kAttribute = 5, kNodeDomain = 7 };
enum AttributeField { kAttributeName = 1, kAttributeType = 20 };
enum TensorField { kDims = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };
enum ValueField { kValueName = 1, kValueType = 2 };
enum TypeField { kTensorType = 1, kElementType = 1, kShape = 2, kDim = 1, kDimValue = 1, kDimParam = 2 };

// For each of ONNX Runtime's attribute types, ONNX's number for it and the field that holds the value.
struct AttributeForm {
  int type, field;
};
constexpr AttributeForm kAttributeForms[] = {{}, {2, 3}, {7, 8}, {1, 2}, {6, 7}, {3, 4}, {8, 9}, {5, 6}, {4, 5}};

void require_within_limit(size_t bytes) {
  require(bytes <= kMaxModelBytes,
          "the model's weights exceed 2 GiB, which is the most that can be compiled; split the model");
}

// Protocol Buffers' wire format.
class Message {
 public:
  Message& integer(int field, int64_t value) { return varint(field << 3).varint(value); }
  Message& real(int field, std::string_view four_bytes) { return varint(field << 3 | 5).append(four_bytes); }
  Message& text(int field, std::string_view value) { return varint(field << 3 | 2).varint(value.size()).append(value); }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }
  std::string take() { return std::move(bytes_); }

 private:
  Message& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Message& append(std::string_view value) {
    require_within_limit(bytes_.size() + value.size());
    bytes_ += value;
    return *this;
  }

  std::string bytes_;
};

Message graph_message(const HostGraph& graph);

Message tensor_message(std::string_view name, const HostTensor& tensor) {
  Message message;
  for (const int64_t size : tensor.shape) message.integer(kDims, size);
  message.integer(kDataType, tensor.type).text(kTensorName, name);
  message.text(kRawData, {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
  return message;
}

Message value_message(const HostValue& value) {
  Message message, tensor, shape;
  message.text(kValueName, value.name);
  const HostType type = value.type();
  if (!type.element) return message;
  tensor.integer(kElementType, type.element);
  if (type.shape) {
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      Message size;
      if ((*type.shape)[axis] >= 0) {
        size.integer(kDimValue, (*type.shape)[axis]);
      } else if (type.symbols[axis] && *type.symbols[axis]) {
        size.text(kDimParam, type.symbols[axis]);
      }
      shape.message(kDim, size);
    }
    tensor.message(kShape, shape);
  }
  return message.message(kValueType, Message().message(kTensorType, tensor));
}

Message attribute_message(std::string_view name, const HostAttribute& attribute) {
  const auto [type, field] = kAttributeForms[attribute.type];
  Message message;
  message.text(kAttributeName, name).integer(kAttributeType, type);
  if (attribute.type == kTensor) {
    return message.message(field, tensor_message("", HostTensor::of(attribute.tensor().get())));
  }
  const std::string bytes = attribute.bytes();
  if (attribute.type == kString) return message.text(field, bytes);
  for (size_t at = 0; at < bytes.size();) {
    if (attribute.type == kStrings) {
      const std::string_view item = &bytes[at];
      message.text(field, item);
      at += item.size() + 1;
    } else if (attribute.type == kFloat || attribute.type == kFloats) {
      message.real(field, {&bytes[at], sizeof(float)});
      at += sizeof(float);
    } else {
      int64_t item;
      std::memcpy(&item, &bytes[at], sizeof item);
      message.integer(field, item);
      at += sizeof item;
    }
  }
  return message;
}

Message node_message(const HostNode& node) {
  Message message;
  for (const HostValue* value : node.inputs) message.text(kNodeInput, value ? value->name : "");
  for (const HostValue* value : node.outputs) message.text(kNodeOutput, value ? value->name : "");
  message.text(kNodeName, node.name).text(kOpType, node.op_type).text(kNodeDomain, node.domain);
  for (const auto& [name, attribute] : node.attributes()) {
    if (attribute.type <= kTensor) message.message(kAttribute, attribute_message(name, attribute));
  }
  for (const auto& [name, body] : node.bodies()) {
    const auto [type, field] = kAttributeForms[kGraph];
    Message attribute;
    attribute.text(kAttributeName, name).integer(kAttributeType, type).message(field, graph_message(HostGraph(body)));
    message.message(kAttribute, attribute);
  }
  return message;
}

Message graph_message(const HostGraph& graph) {
  Message message;
  message.text(kGraphName, Graph_GetName.get(graph.handle));
  for (const HostNode& node : graph.nodes) {
    message.message(kNode, node_message(node));
    for (const HostValue* value : node.outputs) {
      if (value && !value->is_output) message.message(kValueInfo, value_message(*value));
    }
  }
  for (const HostValue* value : graph.inputs) {
    if (!value->is_initializer) message.message(kGraphInput, value_message(*value));
  }
  for (const HostValue* value : graph.outputs) message.message(kGraphOutput, value_message(*value));
  for (const HostValue* value : graph.initializers) {
    const HostTensor tensor = value->initializer();
    if (tensor.type == kText) {  // The engine reads no strings, so their values do not matter.
      message.message(kGraphInput, value_message(*value));
    } else {
      message.message(kInitializer, tensor_message(value->name, tensor));
    }
  }
  return message;
}

}  // namespace

void require_exportable(const HostGraph& graph) {
  size_t weight_bytes = 0;
  for (const HostValue* value : graph.initializers) weight_bytes += value->initializer().bytes.size();
  require_within_limit(weight_bytes);
}

std::string export_model(const HostGraph& graph) {
  Message model;
  model.integer(kIrVersion, std::max(Graph_GetOnnxIRVersion.get(graph.handle), kFirstIrWithUnlistedWeights));
  std::vector<Text> domains(Graph_GetNumOperatorSets.get(graph.handle));
  std::vector<int64_t> versions(domains.size());
  Graph_GetOperatorSets(graph.handle, domains.data(), versions.data(), domains.size());
  for (size_t i = 0; i < domains.size(); ++i) {
    model.message(kOpsetImport, Message().text(kOpsetDomain, domains[i]).integer(kOpsetVersion, versions[i]));
  }
  return model.message(kModelGraph, graph_message(graph)).take();
}

}  // namespace tidl
