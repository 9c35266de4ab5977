#include "provider/model_file.h"

#include <cstdint>
#include <fstream>

namespace tidl {
namespace {

// The field numbers of onnx.proto.
constexpr int kModelGraph = 7, kGraphNode = 1, kGraphInitializer = 5;
constexpr int kNodeOutput = 2, kNodeAttribute = 5, kAttributeTensor = 5;
constexpr int kTensorName = 8, kTensorExternalData = 13, kEntryKey = 1, kEntryValue = 2;

// A message or a text in Protocol Buffers' wire format: a span of the file, which is read only on demand.
class Part {
 public:
  Part(std::istream& file, uint64_t start, uint64_t end) : file_(file), start_(start), end_(end) {}

  // Calls `visit` for each field with that number. It stops at anything that makes no sense.
  template <class Visit>
  void each(int field, const Visit& visit) const {
    enum WireType { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };
    for (uint64_t at = start_; at < end_ && file_.seekg(at);) {
      const uint64_t tag = varint(at), type = tag & 7;
      if (type == kVarint) {
        varint(at);
      } else if (type == kEightBytes || type == kFourBytes) {
        at += type == kEightBytes ? 8 : 4;
      } else {
        const uint64_t size = varint(at);
        if (type != kSized || at > end_ || size > end_ - at) return;
        if (tag >> 3 == static_cast<uint64_t>(field)) visit(Part(file_, at, at + size));
        at += size;
      }
    }
  }

  std::string text(int field) const {
    std::string text;
    each(field, [&](const Part& part) {
      text.resize(part.end_ - part.start_);
      file_.read(text.data(), text.size());
    });
    return text;
  }

 private:
  uint64_t varint(uint64_t& at) const {
    uint64_t value = 0;
    for (int shift = 0, byte = 0x80; shift < 64 && (byte & 0x80); shift += 7, ++at) {
      byte = file_.get();
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    }
    return value;
  }

  std::istream& file_;
  uint64_t start_, end_;
};

}  // namespace

ExternalWeights external_weights_of(const std::string& model_path) {
  ExternalWeights weights;
  const auto add = [&](const Part& tensor, const Part& named, int name_field) {
    tensor.each(kTensorExternalData, [&](const Part& entry) {
      if (entry.text(kEntryKey) != "location") return;
      weights.files.insert(entry.text(kEntryValue));
      weights.names.insert(named.text(name_field));
    });
  };
  std::ifstream file(model_path, std::ios::binary | std::ios::ate);
  if (!file) return weights;
  Part(file, 0, file.tellg()).each(kModelGraph, [&](const Part& graph) {
    graph.each(kGraphInitializer, [&](const Part& tensor) { add(tensor, tensor, kTensorName); });
    // ONNX Runtime turns a Constant into an initializer with the name of its output.
    graph.each(kGraphNode, [&](const Part& node) {
      node.each(kNodeAttribute, [&](const Part& attribute) {
        attribute.each(kAttributeTensor, [&](const Part& tensor) { add(tensor, node, kNodeOutput); });
      });
    });
  });
  return weights;
}

}  // namespace tidl
