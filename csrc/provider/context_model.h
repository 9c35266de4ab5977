// ONNX Runtime's EPContext convention: a model in which each subgraph is one node that holds its network, or names a
// file beside the model that does.
#pragma once

#include <vector>

#include "provider/provider.h"

namespace tidl {

bool wants_context_model(const SessionSettings& settings);

std::vector<const HostNode*> find_context_nodes(const HostGraph& graph);

StoredSubgraph read_context_node(const HostNode& node, const std::string& model_path, const SessionSettings& settings);

// The compilation's record, which only the tools read. Empty if the model has none.
std::string read_context_record(const std::vector<const HostNode*>& nodes);

// The first subgraph's node also gets the record.
OrtNode* make_context_node(size_t subgraph, std::span<const std::byte> network, const Ports& ports,
                           const std::string& model_path, const SessionSettings& settings, std::string_view record);

}  // namespace tidl
