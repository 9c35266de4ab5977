// Sizes that the model leaves open, but that a free-dimension override fixed while it was compiled. ONNX Runtime folds
// them into constants, so the networks are right for no others, even though the model's files are the same.
#pragma once

#include <memory>
#include <vector>

#include "provider/provider.h"
#include "runtime/artifacts.h"

namespace tidl {

// Throws Error if the session fixes one differently, or leaves one open where no run of a region would show it.
void check_fixed_sizes(const std::vector<FixedSize>& sizes, const HostGraph& graph, const std::vector<Region>& regions);

// The kernel, behind a check of those sizes that its inputs show.
std::unique_ptr<Kernel> guard_fixed_sizes(std::unique_ptr<Kernel> kernel, const std::vector<FixedSize>& sizes,
                                          const Ports& ports);

}  // namespace tidl
