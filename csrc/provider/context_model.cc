#include "provider/context_model.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "runtime/checksum.h"
#include "runtime/file.h"
#include "runtime/format.h"
#include "runtime/text.h"

namespace tidl {
namespace {

using namespace ort;

constexpr const char* kFilePath = "ep.context_file_path";
constexpr const char* kRecord = "tidl_ep_record";

class AttributeList {
 public:
  void add(const char* name, std::string_view text) { add(name, text.data(), text.size(), kString); }
  void add(const char* name, int64_t number) { add(name, &number, 1, kInt); }

  // CreateNode takes them over.
  std::vector<OrtOpAttr*> release() {
    std::vector<OrtOpAttr*> handles;
    for (auto& attribute : attributes_) handles.push_back(attribute.release());
    return handles;
  }

 private:
  void add(const char* name, const void* data, size_t count, int type) {
    require(count <= INT_MAX, "a network above 2 GiB cannot be embedded; set 'ep.context_embed_mode' to 0");
    attributes_.emplace_back(CreateOpAttr.get(name, data, static_cast<int>(count), type));
  }

  std::vector<Owned<OrtOpAttr, ReleaseOpAttr>> attributes_;
};

std::vector<Text> pointers_to(const std::vector<std::string>& names) {
  std::vector<Text> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

std::vector<Aliases> names_of(const std::vector<const HostValue*>& values) {
  std::vector<Aliases> names;
  for (const HostValue* value : values) names.push_back({std::string(value ? value->name : "")});
  return names;
}

std::string without_extension(const std::string& path) {
  return path.ends_with(".onnx") ? path.substr(0, path.rfind('.')) : path;
}

// Returns the file's name, which is relative to the context model.
std::string write_beside(const std::string& name, std::span<const std::byte> network, const std::string& model_path,
                         const SessionSettings& settings) {
  const std::string target = settings.entry(kFilePath);
  require(!target.empty() || !model_path.empty(), "to write the networks of a model given as bytes, set '", kFilePath,
          "', or set 'ep.context_embed_mode' to 1");
  const std::string stem = target.empty() ? without_extension(model_path) + "_ctx" : without_extension(target);
  const std::string path = stem + "_" + name + "_tidl_net.bin";
  replace_file(path, network);
  return path.substr(folder_of(path).size());
}

std::string path_beside(const std::string& name, const std::string& model_path, const SessionSettings& settings) {
  require(!name.starts_with('/') && !std::ranges::count(split(name, '/'), ".."), "its file '", printable(name),
          "' lies outside the model's folder");
  const std::string model = model_path.empty() ? settings.entry(kFilePath) : model_path;
  require(!model.empty(), "its network is in the file '", printable(name), "'; for a model given as bytes, set '",
          kFilePath, "' to the model's path");
  return folder_of(model) + name;
}

}  // namespace

bool wants_context_model(const SessionSettings& settings) { return settings.entry("ep.context_enable") == "1"; }

std::vector<const HostNode*> find_context_nodes(const HostGraph& graph) {
  std::vector<const HostNode*> nodes;
  for (const HostNode& node : graph.nodes) {
    if (node.op_type != "EPContext") continue;
    const auto attributes = node.attributes();
    if (attributes.contains("source") && attributes.at("source").bytes() == kExecutionProvider) nodes.push_back(&node);
  }
  return nodes;
}

StoredSubgraph read_context_node(const HostNode& node, const std::string& model_path,
                                 const SessionSettings& settings) try {
  const auto attributes = node.attributes();
  const auto attribute = [&](const char* name, int type) {
    require(attributes.contains(name) && attributes.at(name).type == type, "it lacks the attribute '", name, "'");
    return attributes.at(name);
  };
  int64_t embedded = 0;
  attribute("embed_mode", kInt).read(&embedded, sizeof embedded);
  const HostAttribute content = attribute("ep_cache_context", kString);

  StoredSubgraph subgraph;
  if (embedded) {
    subgraph.path = node.name;
    subgraph.network = Buffer(content.size());
    content.read(subgraph.network.data(), subgraph.network.size());
  } else {
    subgraph.path = path_beside(content.bytes(), model_path, settings);
    subgraph.network = Buffer::read_file(subgraph.path, kMaxFileBytes);
    require(hash_text(checksum_of(subgraph.network.bytes())) == attribute("notes", kString).bytes(), "'", subgraph.path,
            "' is damaged or belongs to another model; copy it again");
  }
  subgraph.boundary = {names_of(node.inputs), names_of(node.outputs)};
  return subgraph;
} catch (const Error& error) {
  fail("cannot load the EPContext node '", node.name, "': ", error.what());
}

std::string read_context_record(const std::vector<const HostNode*>& nodes) {
  for (const HostNode* node : nodes) {
    const auto attributes = node->attributes();
    if (attributes.contains(kRecord) && attributes.at(kRecord).type == kString) return attributes.at(kRecord).bytes();
  }
  return "";
}

OrtNode* make_context_node(size_t subgraph, std::span<const std::byte> network, const Ports& ports,
                           const std::string& model_path, const SessionSettings& settings, std::string_view record) {
  const std::string name = "subgraph_" + std::to_string(subgraph);
  const bool embedded = settings.entry("ep.context_embed_mode") == "1";
  AttributeList attributes;
  attributes.add("source", kExecutionProvider);
  attributes.add("ep_sdk_version", TIDL_VERSION);
  attributes.add("partition_name", settings.entry("ep.context_node_name_prefix") + name);
  attributes.add("embed_mode", int64_t{embedded});
  if (embedded) {
    attributes.add("ep_cache_context", {reinterpret_cast<const char*>(network.data()), network.size()});
  } else {
    attributes.add("ep_cache_context", write_beside(name, network, model_path, settings));
    attributes.add("notes", hash_text(checksum_of(network)));
  }
  if (subgraph == 0 && !record.empty()) attributes.add(kRecord, record);

  std::vector<std::string> output_names;
  for (const size_t i : ports.wanted_outputs()) output_names.push_back(ports.output_names()[i]);
  const std::vector<Text> inputs = pointers_to(ports.input_names()), outputs = pointers_to(output_names);
  std::vector<OrtOpAttr*> handles = attributes.release();
  // ONNX Runtime pairs it with the fused node by name.
  return CreateNode.get("EPContext", "com.microsoft", ports.node_name().c_str(), inputs.data(), inputs.size(),
                        outputs.data(), outputs.size(), handles.data(), handles.size());
}

}  // namespace tidl
