// A compiled subgraph, ready to run on this CPU. Any number of threads may plan and run at once.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/graph.h"
#include "kernels/kernels.h"
#include "runtime/observer.h"
#include "runtime/plan.h"
#include "runtime/range_watch.h"
#include "runtime/thread_pool.h"

namespace tidl {

// Gives a dense buffer for each output, once a run knows their shapes.
using OutputBuffers = std::function<std::span<void* const>(const std::vector<Shape>&)>;

class Network {
 public:
  // Checks the graph and packs its weights. Move the graph in: each layer's raw weights are freed once packed.
  Network(GraphDef graph, const Kernels& kernels);
  ~Network();

  // Without the layers' attributes.
  const GraphDef& graph() const;

  // Makes runs look for values that the network was not compiled for. Call it before the first run.
  void watch_ranges(Expectations expectations);

  // Of the first stage, and cached. Reads the data only of those inputs that decide a shape.
  std::shared_ptr<const Plan> plan(std::span<const Input> inputs) const;

  // `inputs` are those that the plan was asked for. `outputs` is called once, on this thread, before the last stage.
  // Allocates nothing once it has run a plan this large with as many threads, and has met the same numbers of rows,
  // unless an output overlaps an input: the inputs are then copied first, or unless the watch has to measure a layer.
  // Returns what the watch has found.
  std::vector<Excursion> run(const Plan& plan, std::span<const Input> inputs, const OutputBuffers& outputs,
                             ThreadPool* pool = nullptr, Observer* observer = nullptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tidl
