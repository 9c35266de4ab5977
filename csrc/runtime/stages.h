// A plan needs every size, but the data decides how many rows a suppression finds. So a graph is cut before the first
// layer that reads such rows, and each stage is planned when the one before it has run. Most graphs are one stage.
#pragma once

#include <vector>

#include "base/graph.h"

namespace tidl {

struct Stage {
  size_t first = 0, end = 0;     // Its layers.
  std::vector<size_t> finders;   // Those of them that find rows. The last stage has none, and may have no layers.
  std::vector<int32_t> carried;  // The variable tensors that outlive it.
};

// For a graph whose layers have been checked.
std::vector<Stage> find_stages(const GraphDef& graph);

}  // namespace tidl
