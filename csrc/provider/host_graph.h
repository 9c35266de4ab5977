// ONNX Runtime's graph in a form that is easy to walk. All of it dies when the call that brought the graph returns.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "provider/ort_api.h"

namespace tidl {

// Earlier versions of ONNX list every weight as an input, and let none be fed.
constexpr int64_t kFirstIrWithUnlistedWeights = 4;

// A tensor's elements, not owned.
struct HostTensor {
  int type = 0;  // As ONNX Runtime numbers them.
  std::span<const int64_t> shape;
  std::span<const std::byte> bytes;  // Empty for strings.

  static HostTensor of(const OrtValue* value);
};

struct HostType {
  int element = 0;  // 0 for a sequence, a map or an unknown type.
  std::optional<std::vector<int64_t>> shape;
  std::vector<const char*> symbols;  // The names of the sizes that are -1.

  static HostType of_tensor(const OrtTypeInfo* info);
};

struct HostNode;

struct HostValue {
  const OrtValueInfo* handle = nullptr;
  std::string_view name;
  const HostNode* producer = nullptr;
  std::vector<const HostNode*> consumers;
  bool can_be_fed = false;
  bool is_output = false;
  bool is_initializer = false;

  const OrtTypeInfo* type_info() const;  // Null if it has none.
  HostType type() const;
  HostTensor initializer() const;
};

struct HostAttribute {
  const OrtOpAttr* handle;
  int type;

  // Of numbers or text, as they lie in memory. Each of several strings ends with a zero.
  size_t size() const;
  void read(void* destination, size_t size) const;
  std::string bytes() const;
  ort::Owned<OrtValue, ort::ReleaseValue> tensor() const;
};

struct HostNode {
  const OrtNode* handle = nullptr;
  size_t position = 0;  // In HostGraph::nodes.
  std::string_view name, op_type, domain;
  std::vector<const HostValue*> inputs, outputs;  // Null is an optional one left out.
  std::vector<const HostValue*> reads;            // The inputs that are present, and what its bodies take from outside.

  // Whether it is a custom operator, or a function that the model defines and that has yet to be inlined.
  bool is_custom() const;
  std::map<std::string, HostAttribute> attributes() const;
  std::map<std::string, const OrtGraph*> bodies() const;
};

class HostGraph {
 public:
  explicit HostGraph(const OrtGraph* graph);
  HostGraph(const HostGraph&) = delete;

  const HostValue* find(std::string_view name) const;
  std::string model_path() const;  // Empty for a model given as bytes.
  bool is_body() const;            // Of an If, Loop or Scan.
  std::string label() const;       // Of a body: its own name, and that of its node's first output.

  const OrtGraph* const handle;
  std::vector<HostNode> nodes;  // In an order in which they can run.
  std::vector<const HostValue*> inputs, outputs, initializers;
  std::vector<const HostValue*> captured;  // What a body reads from the graphs around it, weights included.

 private:
  HostValue* intern(const OrtValueInfo* info);
  void capture(HostValue& value);

  std::unordered_map<std::string_view, HostValue> values_;
};

// Reads a list through the pair of functions that ONNX Runtime has for each.
template <class Item, class Count, class Fill, class Owner>
std::vector<const Item*> list_of(const Count& count, const Fill& fill, const Owner* owner) {
  std::vector<const Item*> items(count.get(owner));
  if (!items.empty()) fill(owner, items.data(), items.size());
  return items;
}

}  // namespace tidl
