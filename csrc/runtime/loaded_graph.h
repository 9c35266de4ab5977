#pragma once

#include <memory>
#include <vector>

#include "ops/layer.h"
#include "runtime/stages.h"

namespace tidl {

// A checked graph with its layers created: all that does not depend on the input shapes.
struct LoadedGraph {
  LoadedGraph(GraphDef stored, const Kernels& kernels);

  GraphDef graph;  // Without the layers' attributes.
  const Kernels& kernels;
  std::vector<std::unique_ptr<Layer>> layers;
  std::vector<bool> decides_shape;       // For each tensor: whether planning needs its elements.
  std::vector<bool> keeps_frames_apart;  // For each layer.
  std::vector<Stage> stages;
};

// Calls `action`, and puts the layer's name before any error.
template <class Action>
auto within(const LayerDef& layer, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("layer '", layer.name, "' (", layer.kind, "): ", error.what());
  } catch (const std::bad_alloc&) {
    fail("layer '", layer.name, "' (", layer.kind, "): out of memory");
  }
}

}  // namespace tidl
