// A batch whose tensors outgrow the cache runs frame by frame, where that is sure to give the same bits.
#pragma once

#include <optional>

#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

// By its declaration, and by the attributes that it still has while loading.
bool keeps_frames_apart(const LayerDef& layer);

// The plan for one frame of `batch`, if it should run that way.
std::optional<Plan> plan_for_one_frame(const LoadedGraph& loaded, const Plan& batch, std::span<const Input> inputs);

}  // namespace tidl
