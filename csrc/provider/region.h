// The nodes within a boundary. ONNX Runtime fuses, folds and renumbers nodes differently at each optimisation level,
// but the tensors that it keeps also keep their names and meaning.
#pragma once

#include <string>
#include <vector>

#include "provider/host_graph.h"
#include "runtime/artifacts.h"

namespace tidl {

struct Region {
  std::vector<const HostValue*> inputs, outputs;
  std::vector<const HostNode*> computation;  // All that the outputs are computed by, in order.
  // The nodes to take over: without arithmetic on constants that others need too, and with dead ends.
  std::vector<const HostNode*> nodes;
  bool is_tap = false;  // A CPU node that a compilation takes over only to see its inputs.
  size_t number = 0;    // Among all the regions of the model, those in bodies included.
};

// Throws Error, with the reason alone, if the graph has no such region.
Region find_region(const HostGraph& graph, const Boundary& boundary);

// Covers operators, attributes, weights and the inputs' types. Names and the order of the nodes do not count.
std::string hash_of(const Region& region);
bool has_hash(const Region& region, std::string_view hash);

Aliases aliases_of(const HostValue& value);

}  // namespace tidl
