#include "runtime/stages.h"

#include <algorithm>

#include "ops/layer.h"

namespace tidl {
namespace {

constexpr size_t kMaxStages = 1024;

}  // namespace

std::vector<Stage> find_stages(const GraphDef& graph) {
  std::vector<Stage> stages(1);
  const auto begin_stage = [&] {
    require(stages.size() < kMaxStages, "more than ", kMaxStages, " selections of rows wait for each other");
    const size_t next = stages.back().end;
    stages.push_back({next, next, {}, {}});
  };
  std::vector<size_t> written(graph.tensors.size()), settled = written, last_read = written;  // In which stage.
  for (size_t index = 0; index < graph.layers.size(); ++index) {
    const LayerDef& layer = graph.layers[index];
    if (std::ranges::any_of(layer.inputs, [&](int32_t tensor) { return settled[tensor] == stages.size(); })) {
      begin_stage();
    }
    const size_t stage = stages.size() - 1;
    const bool finds_rows = layer_kinds().at(layer.kind).schema.has(kFindsRows);
    for (const int32_t tensor : layer.inputs) last_read[tensor] = stage;
    for (const int32_t tensor : layer.outputs) written[tensor] = stage, settled[tensor] = stage + finds_rows;
    if (finds_rows) stages.back().finders.push_back(index);
    stages.back().end = index + 1;
  }
  if (!stages.back().finders.empty()) begin_stage();

  for (const auto* ends : {&graph.inputs, &graph.outputs}) {
    for (const int32_t tensor : *ends) last_read[tensor] = stages.size() - 1;
  }
  for (int32_t tensor = 0; tensor < std::ssize(graph.tensors); ++tensor) {
    if (graph.tensors[tensor].constant) continue;
    for (size_t stage = written[tensor]; stage < last_read[tensor]; ++stage) stages[stage].carried.push_back(tensor);
  }
  return stages;
}

}  // namespace tidl
