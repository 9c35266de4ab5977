#include "runtime/workspace.h"

#include <chrono>
#include <cstring>

#include "runtime/arena_fence.h"
#include "runtime/loaded_graph.h"

namespace tidl {
namespace {

void copy_unless_in_place(const void* source, size_t bytes, void* destination) {
  if (bytes > 0 && source != destination) std::memcpy(destination, source, bytes);
}

}  // namespace

Workspace::Workspace(const GraphDef& graph) : graph_(graph), arena_(0), addresses_(graph.tensors.size()) {}

void Workspace::locate_tensors(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs) {
  const auto start_of = [&](const Place& place) -> const void* {
    switch (place.region) {
      case Place::Region::input:
        return inputs[place.index].data;
      case Place::Region::output:
        return outputs[place.index];
      case Place::Region::value:
        return plan.values[place.index].data.get();
      default:
        return arena_.data();
    }
  };
  // A layer's output lies in read-only memory only as an overlay, which the layer does not write.
  for (size_t tensor = 0; tensor < addresses_.size(); ++tensor) {
    const Place& place = plan.tensors[tensor].place;
    addresses_[tensor] = static_cast<std::byte*>(const_cast<void*>(start_of(place))) + place.offset;
  }
}

Run Workspace::locate_layer(const Plan& plan, size_t layer) {
  const LayerDef& definition = graph_.layers[layer];
  layer_inputs_.clear();
  layer_outputs_.clear();
  for (const int32_t tensor : definition.inputs) layer_inputs_.push_back(addresses_[tensor]);
  for (const int32_t tensor : definition.outputs) layer_outputs_.push_back(addresses_[tensor]);
  return {layer_inputs_, layer_outputs_, arena_.data() + plan.layers[layer].shared_scratch_offset, team_};
}

void Workspace::run_layer(const Plan& plan, size_t layer, const Run& run) {
  const Job& job = plan.layers[layer].job;
  if (!job.run) return;
  const ArenaFence fence(arena_, graph_, plan, layer);
  within(graph_.layers[layer], [&] { job.run(run); });
}

void Workspace::observe_layer(const Plan& plan, size_t layer, const Run& run, Observer& observer) {
  const auto start = std::chrono::steady_clock::now();
  run_layer(plan, layer, run);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  views_.clear();
  for (const int32_t tensor : graph_.layers[layer].outputs) {
    views_.push_back({tensor, plan.tensors[tensor].shape, plan.tensors[tensor].pitch, addresses_[tensor]});
  }
  observer.layer_done(layer, elapsed.count(), views_);
}

std::vector<Excursion> Workspace::run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs,
                                      ThreadPool* pool, Observer* observer, const RangeWatch* watch) {
  if (arena_.size() < plan.arena_bytes) {
    arena_ = Buffer(0);  // Never hold both.
    arena_ = Buffer(plan.arena_bytes);
  }
  locate_tensors(plan, inputs, outputs);
  RangeWatch::Findings findings;
  team_.run_on(pool, plan.thread_scratch, [&] {
    if (watch) watch->check_inputs(plan, inputs, team_, findings);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const int32_t tensor = graph_.inputs[index];
      if (plan.tensors[tensor].place.region != Place::Region::arena) continue;
      copy_unless_in_place(inputs[index].data, plan.tensors[tensor].bytes, addresses_[tensor]);
    }
    for (size_t layer = 0; layer < plan.layers.size(); ++layer) {
      require(!pool || !pool->is_cancelled(), "the run was terminated");
      const Run run = locate_layer(plan, layer);
      observer ? observe_layer(plan, layer, run, *observer) : run_layer(plan, layer, run);
      if (watch) watch->check_layer(plan, layer, run, findings);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const int32_t tensor = graph_.outputs[index];
      copy_unless_in_place(addresses_[tensor], plan.tensors[tensor].bytes, outputs[index]);
    }
  });
  return std::move(findings.excursions);
}

}  // namespace tidl
