#include "provider/model_file.h"

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "runtime/buffer.h"

namespace tidl {
namespace {

// The field numbers of onnx.proto.
constexpr int kModelGraph = 7, kGraphNode = 1, kGraphInitializer = 5;
constexpr int kNodeOutput = 2, kNodeAttribute = 5, kAttributeTensor = 5;
constexpr int kTensorName = 8, kTensorExternalData = 13, kEntryKey = 1, kEntryValue = 2;

constexpr size_t kMaxModelBytes = size_t{1} << 31;

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0, byte = 0x80; shift < 64 && (byte & 0x80) && !bytes.empty(); shift += 7) {
    byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
  }
  return value;
}

// The messages or texts with that field number, in Protocol Buffers' wire format. It stops at what makes no sense.
std::vector<std::string_view> fields_of(std::string_view message, uint64_t number) {
  enum WireType { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };
  std::vector<std::string_view> found;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message), type = tag & 7;
    if (type == kVarint) {
      take_varint(message);
      continue;
    }
    const uint64_t size = type == kSized ? take_varint(message) : type == kEightBytes ? 8 : type == kFourBytes ? 4 : -1;
    if (size > message.size()) break;
    if (type == kSized && tag >> 3 == number) found.push_back(message.substr(0, size));
    message.remove_prefix(size);
  }
  return found;
}

std::string_view text_of(std::string_view message, uint64_t number) {
  const std::vector<std::string_view> texts = fields_of(message, number);
  return texts.empty() ? "" : texts.back();
}

void add_if_external(ExternalWeights& weights, std::string_view tensor, std::string_view name) {
  for (const std::string_view entry : fields_of(tensor, kTensorExternalData)) {
    if (text_of(entry, kEntryKey) != "location") continue;
    weights.files.emplace(text_of(entry, kEntryValue));
    weights.names.emplace(name);
  }
}

}  // namespace

ExternalWeights external_weights_of(const std::string& model_path) try {
  const Buffer file = Buffer::read_file(model_path, kMaxModelBytes);
  ExternalWeights weights;
  for (const auto graph : fields_of({reinterpret_cast<const char*>(file.data()), file.size()}, kModelGraph)) {
    for (const auto tensor : fields_of(graph, kGraphInitializer)) {
      add_if_external(weights, tensor, text_of(tensor, kTensorName));
    }
    // ONNX Runtime turns a Constant into an initializer with the name of its output.
    for (const auto node : fields_of(graph, kGraphNode)) {
      for (const auto attribute : fields_of(node, kNodeAttribute)) {
        add_if_external(weights, text_of(attribute, kAttributeTensor), text_of(node, kNodeOutput));
      }
    }
  }
  return weights;
} catch (const Error&) {
  return {};
}

}  // namespace tidl
