#pragma once

#include <memory>

#include "provider/provider.h"
#include "provider/range_report.h"
#include "provider/trace.h"

namespace tidl {

// Runs a stored subgraph on the engine, with the session's own threads. `ports`, `log` and `report` must outlive it.
std::unique_ptr<Kernel> make_network_kernel(size_t index, StoredSubgraph subgraph, const Ports& ports,
                                            TraceSettings trace, const Log& log, RangeReport& report, bool is_qdq);

// The network's file with only the outputs that are wanted. ONNX Runtime refuses an EPContext node with others.
Buffer without_unwanted_outputs(const Buffer& network, const Ports& ports);

}  // namespace tidl
