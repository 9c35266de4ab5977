#pragma once

#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

// The most elements of a tensor that decides a shape. Such tensors are computed for every plan, and kept in it.
constexpr int64_t kMaxShapeValueElements = int64_t{1} << 20;

// Settles every shape, computes what depends only on shapes and constants, places the tensors and prepares the layers.
Plan make_plan(const LoadedGraph& loaded, std::span<const Input> inputs);

// The same for the next stage, once this one's finders have found so many rows each.
Plan make_next_plan(const LoadedGraph& loaded, const Plan& earlier, std::span<const int64_t> rows_found);

// Runs a layer of the plan once more on this thread, for a StoreProbe, and drops its results.
void run_again(const LoadedGraph& loaded, const Plan& plan, size_t layer, std::span<const std::byte* const> inputs);

}  // namespace tidl
