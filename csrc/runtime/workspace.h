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
  explicit Workspace(const LoadedGraph& loaded);

  // Runs one stage, after those before it. Only the last has outputs.
  void run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs, ThreadPool* pool,
           Observer* observer, const RangeWatch* watch, RangeWatch::Findings& findings);
  // By each finder of the stage that has just run.
  std::span<const int64_t> rows_found() const { return rows_found_; }

 private:
  // Kept from run to run and written only where it changes, so that it stays in the caches of all threads.
  struct Located {
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    Run run;
  };

  void locate_tensors(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs);
  void take_inputs(const Plan& plan, std::span<const Input> inputs);
  const Run& locate_layer(const Plan& plan, size_t layer);
  void run_layer(const Plan& plan, size_t layer, const Run& run);
  void observe_layer(const Plan& plan, size_t layer, const Run& run, Observer& observer);

  const GraphDef& graph_;
  const std::vector<Stage>& stages_;
  std::vector<Buffer> arenas_;  // One for each stage.
  std::vector<int64_t> rows_found_;
  Shape found_shape_;
  std::vector<std::byte*> addresses_;  // Of every tensor.
  std::vector<Located> layers_;
  std::vector<TensorView> views_;
  Team team_;
};

}  // namespace tidl
