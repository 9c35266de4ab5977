#include "provider/region.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "runtime/checksum.h"

namespace tidl {
namespace {

using Values = std::vector<const HostValue*>;
using ValueSet = std::unordered_set<const HostValue*>;
using NodeMask = std::vector<bool>;

bool reads_only_shapes(const HostNode& node) { return node.op_type == "Shape" || node.op_type == "Size"; }

bool is_identity(const HostNode& node) {
  const bool copies = node.op_type == "Identity" || (node.op_type == "Dropout" && node.inputs.size() < 3);
  return copies && node.domain.empty() && node.inputs.at(0) && node.outputs.at(0);
}

Values resolve(const HostGraph& graph, const std::vector<Aliases>& tensors) {
  Values values;
  for (const Aliases& names : tensors) {
    const auto name = std::ranges::find_if(names, [&](const auto& name) { return graph.find(name) != nullptr; });
    require(name != names.end(), "the model has no tensor '", names[0], "'");
    values.push_back(graph.find(*name));
  }
  return values;
}

// Marks the nodes that `values` depend on, as far back as `stops`. Also returns the model inputs that it came upon.
NodeMask ancestors(const HostGraph& graph, Values values, const ValueSet& stops, bool past_shapes, Values& reached) {
  NodeMask marked(graph.nodes.size());
  while (!values.empty()) {
    const HostValue* value = values.back();
    values.pop_back();
    if (stops.contains(value) || value->is_initializer) continue;
    const HostNode* node = value->producer;
    if (!node) {
      reached.push_back(value);
    } else if (!marked[node->position]) {
      marked[node->position] = true;
      if (past_shapes || !reads_only_shapes(*node)) values.insert(values.end(), node->reads.begin(), node->reads.end());
    }
  }
  return marked;
}

std::vector<const HostNode*> nodes_in(const HostGraph& graph, const NodeMask& mask) {
  std::vector<const HostNode*> nodes;
  for (const HostNode& node : graph.nodes) {
    if (mask[node.position]) nodes.push_back(&node);
  }
  return nodes;
}

// Nodes that feed no output of the model would otherwise ask for tensors that the network does not give.
void absorb_dead_ends(const HostGraph& graph, const ValueSet& outputs, NodeMask& inside) {
  Values model_inputs;
  const NodeMask live = ancestors(graph, graph.outputs, {}, true, model_inputs);
  const auto is_hidden = [&](const HostValue* value) {
    return value->producer && inside[value->producer->position] && !outputs.contains(value);
  };
  for (const HostNode& node : graph.nodes) {
    if (!live[node.position] && std::ranges::any_of(node.reads, is_hidden)) inside[node.position] = true;
  }
}

// Leaves to ONNX Runtime what others read too, provided that it is a constant or an input under another name.
void release_shared(const Region& region, const ValueSet& outputs, NodeMask& inside) {
  ValueSet varying(region.inputs.begin(), region.inputs.end()), copies = varying;
  for (const HostNode* node : region.computation) {
    const bool varies = std::ranges::any_of(node->reads, [&](const auto* value) { return varying.contains(value); });
    if (varies && !reads_only_shapes(*node)) varying.insert(node->outputs.begin(), node->outputs.end());
    if (is_identity(*node) && copies.contains(node->inputs[0])) copies.insert(node->outputs[0]);
  }
  const auto is_outside = [&](const HostNode* node) { return !inside[node->position]; };
  for (auto node = region.computation.rbegin(); node != region.computation.rend(); ++node) {
    for (const HostValue* value : (*node)->outputs) {
      if (!value || outputs.contains(value)) continue;
      if (!value->is_output && std::ranges::none_of(value->consumers, is_outside)) continue;
      require(!varying.contains(value) || copies.contains(value), "the tensor '", value->name,
              "' is needed outside the subgraph");
      inside[(*node)->position] = false;
    }
  }
}

Region walk_back(const HostGraph& graph, Region region, bool past_shapes) {
  const ValueSet inputs(region.inputs.begin(), region.inputs.end());
  const ValueSet outputs(region.outputs.begin(), region.outputs.end());
  Values strays;
  NodeMask inside = ancestors(graph, region.outputs, inputs, past_shapes, strays);
  if (!strays.empty()) fail("the subgraph would also need the input '", strays[0]->name, "'");
  region.computation = nodes_in(graph, inside);
  absorb_dead_ends(graph, outputs, inside);
  release_shared(region, outputs, inside);
  region.nodes = nodes_in(graph, inside);
  require(!region.nodes.empty(), "no node lies within the subgraph");
  return region;
}

class Hash {
 public:
  template <class T>
  Hash& list(std::span<const T> items) {
    number(items.size());
    checksum_.add(std::as_bytes(items));
    return *this;
  }
  Hash& number(uint64_t value) {
    checksum_.add(std::as_bytes(std::span(&value, 1)));
    return *this;
  }
  Hash& text(std::string_view value) { return list<char>(value); }
  Hash& tensor(const HostTensor& value) { return number(value.type).list(value.shape).list(value.bytes); }
  uint64_t value() const { return checksum_.value(); }

 private:
  Checksum checksum_;
};

Hash hash_of_operator(const HostNode& node) {
  Hash hash;
  hash.text(node.domain).text(node.op_type).number(ort::Node_GetSinceVersion.get(node.handle));
  for (const auto& [name, attribute] : node.attributes()) {
    hash.text(name);
    if (attribute.type == ort::kTensor) {
      hash.tensor(HostTensor::of(attribute.tensor().get()));
    } else {
      hash.text(attribute.bytes());
    }
  }
  return hash;
}

std::string hash_of_region(const Region& region, bool counts_parts) {
  std::unordered_map<const HostValue*, uint64_t> hashes = {{nullptr, 0}};
  const auto hash_of_source = [](const HostValue& value, size_t position) {
    const HostType type = value.type();
    return Hash().number(position).number(type.element).list<int64_t>(type.shape.value_or(std::vector<int64_t>()));
  };
  for (size_t i = 0; i < region.inputs.size(); ++i) {
    hashes[region.inputs[i]] = hash_of_source(*region.inputs[i], i).value();
  }
  const auto hash_of_value = [&](const HostValue* value) {
    if (!hashes.contains(value)) {
      hashes[value] =
          (value->is_initializer ? Hash().tensor(value->initializer()) : hash_of_source(*value, -1)).value();
    }
    return hashes[value];
  };
  for (const HostNode* node : region.computation) {
    Hash hash = hash_of_operator(*node);
    if (counts_parts && node->op_type == "Split") hash.number(node->outputs.size());
    for (const HostValue* value : node->inputs) hash.number(hash_of_value(value));
    for (const HostValue* value : node->outputs) hashes.emplace(value, hash.number(1).value());
  }
  Hash whole;
  for (const HostValue* value : region.outputs) whole.number(hash_of_value(value));
  return hash_text(whole.value());
}

}  // namespace

Region find_region(const HostGraph& graph, const Boundary& boundary) {
  const Region ends{resolve(graph, boundary.inputs), resolve(graph, boundary.outputs), {}, {}};
  try {
    return walk_back(graph, ends, true);
  } catch (const Error&) {
    // A Shape node that was folded when compiling may look at any tensor of the model.
    return walk_back(graph, ends, false);
  }
}

std::string hash_of(const Region& region) { return hash_of_region(region, true); }

// Some artifacts of format 1 hold a hash that leaves out how many parts a Split has.
bool has_hash(const Region& region, std::string_view hash) {
  return hash == hash_of(region) || hash == hash_of_region(region, false);
}

Aliases aliases_of(const HostValue& value) {
  Values same = {&value};
  const auto add = [&](const HostValue* other) {
    if (std::ranges::find(same, other) == same.end()) same.push_back(other);
  };
  for (size_t i = 0; i < same.size(); ++i) {
    const HostValue& known = *same[i];
    const HostNode* producer = known.producer;
    if (producer && is_identity(*producer) && producer->outputs[0] == &known) add(producer->inputs[0]);
    for (const HostNode* node : known.consumers) {
      if (is_identity(*node) && node->inputs[0] == &known) add(node->outputs[0]);
    }
  }
  Aliases names;
  for (const HostValue* alias : same) names.emplace_back(alias->name);
  return names;
}

}  // namespace tidl
