#pragma once

#include <vector>

#include "runtime/buffer.h"
#include "runtime/observer.h"
#include "runtime/plan.h"
#include "runtime/range_watch.h"
#include "runtime/team.h"

namespace tidl {

// The memory of one run at a time. It grows to the largest plan that it has run, and is used again.
class Workspace {
 public:
  explicit Workspace(const GraphDef& graph);

  std::vector<Excursion> run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs,
                             ThreadPool* pool, Observer* observer, const RangeWatch* watch);

 private:
  void locate_tensors(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs);
  Run locate_layer(const Plan& plan, size_t layer);
  void run_layer(const Plan& plan, size_t layer, const Run& run);
  void observe_layer(const Plan& plan, size_t layer, const Run& run, Observer& observer);

  const GraphDef& graph_;
  Buffer arena_;
  std::vector<std::byte*> addresses_;  // Of every tensor.
  std::vector<const std::byte*> layer_inputs_;
  std::vector<std::byte*> layer_outputs_;
  std::vector<TensorView> views_;
  Team team_;
};

}  // namespace tidl
