#include "runtime/workspace.h"

#include <algorithm>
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

Workspace::Workspace(const LoadedGraph& loaded)
    : graph_(loaded.graph),
      stages_(loaded.stages),
      arenas_(stages_.size(), Buffer(0)),
      addresses_(graph_.tensors.size()) {
  layers_.reserve(graph_.layers.size());
  for (const LayerDef& definition : graph_.layers) {
    Located& layer = layers_.emplace_back(Located{{}, {}, {{}, {}, nullptr, team_}});
    layer.inputs.resize(definition.inputs.size()), layer.outputs.resize(definition.outputs.size());
    layer.run.inputs = layer.inputs, layer.run.outputs = layer.outputs;
  }
}

void Workspace::locate_tensors(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs) {
  const auto start_of = [&](const Place& place) -> const void* {
    switch (place.region) {
      case Place::Region::input:
        return inputs[place.index].data;
      case Place::Region::output:
        return outputs[place.index];
      case Place::Region::value:
        return plan.values[place.index].data.get();
      case Place::Region::earlier_arena:
        return arenas_[place.index].data();
      default:
        return arenas_[plan.stage].data();
    }
  };
  // A layer's output lies in read-only memory only as an overlay, which the layer does not write.
  for (size_t tensor = 0; tensor < addresses_.size(); ++tensor) {
    const Place& place = plan.tensors[tensor].place;
    addresses_[tensor] = static_cast<std::byte*>(const_cast<void*>(start_of(place))) + place.offset;
  }
}

void Workspace::take_inputs(const Plan& plan, std::span<const Input> inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const int32_t tensor = graph_.inputs[index];
    if (plan.tensors[tensor].place.region != Place::Region::arena) continue;
    copy_unless_in_place(inputs[index].data, plan.tensors[tensor].bytes, addresses_[tensor]);
  }
}

const Run& Workspace::locate_layer(const Plan& plan, size_t layer) {
  const LayerDef& definition = graph_.layers[layer];
  auto& [inputs, outputs, run] = layers_[layer];
  const auto update = [](auto& pointer, std::byte* address) {
    if (pointer != address) pointer = address;
  };
  for (size_t i = 0; i < inputs.size(); ++i) update(inputs[i], addresses_[definition.inputs[i]]);
  for (size_t i = 0; i < outputs.size(); ++i) update(outputs[i], addresses_[definition.outputs[i]]);
  update(run.shared_scratch, arenas_[plan.stage].data() + plan.layers[layer].shared_scratch_offset);
  if (std::ranges::binary_search(stages_[plan.stage].finders, layer)) {
    // The planner's number stands if it has computed the layer itself.
    run.rows_found = &rows_found_.emplace_back(plan.tensors[definition.outputs[0]].shape[0]);
  }
  return run;
}

void Workspace::run_layer(const Plan& plan, size_t layer, const Run& run) {
  const Job& job = plan.layers[layer].job;
  if (!job.run) return;
  const ArenaFence fence(arenas_[plan.stage], graph_, plan, layer);
  within(graph_.layers[layer], [&] { job.run(run); });
}

void Workspace::observe_layer(const Plan& plan, size_t layer, const Run& run, Observer& observer) {
  const auto start = std::chrono::steady_clock::now();
  run_layer(plan, layer, run);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  views_.clear();
  for (const int32_t tensor : graph_.layers[layer].outputs) {
    if (run.rows_found) (found_shape_ = plan.tensors[tensor].shape)[0] = *run.rows_found;
    views_.push_back({tensor, run.rows_found ? found_shape_ : plan.tensors[tensor].shape, plan.tensors[tensor].pitch,
                      addresses_[tensor]});
  }
  observer.layer_done(layer, elapsed.count(), views_);
}

void Workspace::run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs, ThreadPool* pool,
                    Observer* observer, const RangeWatch* watch, RangeWatch::Findings& findings) {
  if (Buffer& arena = arenas_[plan.stage]; arena.size() < plan.arena_bytes) {
    arena = Buffer(0);  // Never hold both.
    arena = Buffer(plan.arena_bytes);
  }
  locate_tensors(plan, inputs, outputs);
  rows_found_.clear();
  if (observer) observer->stage_begins(plan);
  team_.run_on(pool, plan.thread_scratch, [&] {
    if (watch && plan.stage == 0) watch->check_inputs(plan, inputs, team_, findings);
    take_inputs(plan, inputs);
    for (size_t layer = plan.first_layer; layer < plan.end_layer; ++layer) {
      require(!pool || !pool->is_cancelled(), "the run was terminated");
      const Run& run = locate_layer(plan, layer);
      observer ? observe_layer(plan, layer, run, *observer) : run_layer(plan, layer, run);
      if (watch) watch->check_layer(plan, layer, run, findings);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const int32_t tensor = graph_.outputs[index];
      copy_unless_in_place(addresses_[tensor], plan.tensors[tensor].bytes, outputs[index]);
    }
  });
}

}  // namespace tidl
