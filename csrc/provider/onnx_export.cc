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
enum TensorField { kDims = 1, kDataType = 2, kStringData = 6, kTensorName = 8, kRawData = 9 };
enum ValueField { kValueName = 1, kValueType = 2 };
enum TypeField { kTensorType = 1, kSequenceType = 4, kMapType = 5, kSparseType = 8, kOptionalType = 9 };
enum InnerTypeField { kElementType = 1, kShape = 2, kKeyType = 1, kItemType = 2 };
enum ShapeField { kDim = 1, kDimValue = 1, kDimParam = 2 };

// For each of ONNX Runtime's attribute types, ONNX's number for it and the field that holds the value.
struct AttributeForm {
  int type, field;
};
constexpr AttributeForm kAttributeForms[] = {{}, {2, 3}, {7, 8}, {1, 2}, {6, 7}, {3, 4}, {8, 9}, {5, 6}, {4, 5}};
constexpr AttributeForm kTypeAttribute = {13, 14};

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
  bool empty() const { return bytes_.empty(); }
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

int onnx_element_type(int type) {
  switch (type) {
    case kFloat8E8M0:
      return 24;
    case kUint2:
      return 25;
    case kInt2:
      return 26;
    default:
      return type;
  }
}

Message tensor_message(std::string_view name, const OrtValue* value) {
  const HostTensor tensor = HostTensor::of(value);
  Message message;
  size_t count = 1;
  for (const int64_t size : tensor.shape) {
    message.integer(kDims, size);
    count *= size;
  }
  message.integer(kDataType, onnx_element_type(tensor.type)).text(kTensorName, name);
  if (tensor.type != kText) {
    message.text(kRawData, {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
    return message;
  }
  for (size_t i = 0; i < count; ++i) {
    std::string text(GetStringTensorElementLength.get(value, i), '\0');
    GetStringTensorElement(value, text.size(), i, text.data());
    message.text(kStringData, text);
  }
  return message;
}

Message tensor_type_message(const HostType& type) {
  Message tensor, shape;
  tensor.integer(kElementType, onnx_element_type(type.element));
  if (!type.shape) return tensor;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Message size;
    if ((*type.shape)[axis] >= 0) {
      size.integer(kDimValue, (*type.shape)[axis]);
    } else if (type.symbols[axis] && *type.symbols[axis]) {
      size.text(kDimParam, type.symbols[axis]);
    }
    shape.message(kDim, size);
  }
  return tensor.message(kShape, shape);
}

Message type_message(const OrtTypeInfo* info);

Message inner_type_message(OrtTypeInfo* copy) { return type_message(Owned<OrtTypeInfo, ReleaseTypeInfo>(copy).get()); }

Message optional_content_message(const OrtTypeInfo* optional) {
  return inner_type_message(GetOptionalContainedTypeInfo.get(CastTypeInfoToOptionalTypeInfo.get(optional)));
}

// Empty for a type that the C interface cannot describe.
Message type_message(const OrtTypeInfo* info) {
  Message type, inner;
  switch (const int kind = info ? GetOnnxTypeFromTypeInfo.get(info) : 0) {
    case kTensorValue:
    case kSparseValue: {
      const HostType tensor = HostType::of_tensor(info);
      if (!tensor.element) return type;
      return type.message(kind == kTensorValue ? kTensorType : kSparseType, tensor_type_message(tensor));
    }
    case kSequenceValue: {
      const OrtSequenceTypeInfo* sequence = CastTypeInfoToSequenceTypeInfo.get(info);
      inner.message(kElementType, inner_type_message(GetSequenceElementType.get(sequence)));
      return type.message(kSequenceType, inner);
    }
    case kMapValue: {
      const OrtMapTypeInfo* map = CastTypeInfoToMapTypeInfo.get(info);
      inner.integer(kKeyType, GetMapKeyType.get(map)).message(kItemType, inner_type_message(GetMapValueType.get(map)));
      return type.message(kMapType, inner);
    }
    case kOptionalValue:
      return type.message(kOptionalType, inner.message(kElementType, optional_content_message(info)));
    default:
      return type;
  }
}

Message value_message(const HostValue& value) {
  Message message;
  message.text(kValueName, value.name);
  const Message type = type_message(value.type_info());
  return type.empty() ? message : message.message(kValueType, type);
}

Message attribute_message(std::string_view name, const HostAttribute& attribute) {
  const auto [type, field] = kAttributeForms[attribute.type];
  Message message;
  message.text(kAttributeName, name).integer(kAttributeType, type);
  if (attribute.type == kTensor) return message.message(field, tensor_message("", attribute.tensor().get()));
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
  // The C interface cannot read the attribute that types an empty Optional, but the result has that type.
  if (node.op_type == "Optional" && node.domain.empty() && node.reads.empty() && node.outputs.at(0)->type_info()) {
    Message attribute;
    attribute.text(kAttributeName, "type").integer(kAttributeType, kTypeAttribute.type);
    attribute.message(kTypeAttribute.field, optional_content_message(node.outputs[0]->type_info()));
    message.message(kAttribute, attribute);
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
    message.message(kInitializer, tensor_message(value->name, ValueInfo_GetInitializerValue.get(value->handle)));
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
  // A body becomes a model by itself.
  Message whole = graph_message(graph);
  for (const HostValue* value : graph.captured) {
    if (value->is_initializer) {
      whole.message(kInitializer, tensor_message(value->name, ValueInfo_GetInitializerValue.get(value->handle)));
    } else {
      whole.message(kGraphInput, value_message(*value));
    }
  }
  return model.message(kModelGraph, whole).take();
}

}  // namespace tidl
