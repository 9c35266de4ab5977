#pragma once

#include <string>

#include "provider/host_graph.h"

namespace tidl {

// The graph as a serialised onnx.ModelProto, with every type that ONNX Runtime has inferred.
// Weights that the model also lists as inputs are written as constants.
std::string export_model(const HostGraph& graph);

}  // namespace tidl
