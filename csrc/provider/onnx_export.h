#pragma once

#include <map>
#include <string>

#include "provider/host_graph.h"

namespace tidl {

// The graph as a serialised onnx.ModelProto, with every type that ONNX Runtime has inferred.
// Weights that the model also lists as inputs are written as constants.
std::string export_model(const HostGraph& graph);

// Refuses a model past the limit without reading its external weights, which are only mapped so far.
void require_exportable(const HostGraph& graph);

}  // namespace tidl
