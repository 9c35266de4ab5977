// A compiled subgraph, ready to run on this CPU. Any number of threads may plan and run at once.
#pragma once

#include <memory>
#include <span>

#include "base/graph.h"
#include "kernels/kernels.h"
#include "runtime/plan.h"
#include "runtime/thread_pool.h"

namespace tidl {

// A tensor during a run: rows of shape.back() elements, which start `pitch` elements apart.
struct TensorView {
  int32_t index;  // Into GraphDef::tensors.
  const Shape& shape;
  int64_t pitch;
  const std::byte* data;

  // Writes the elements densely.
  void copy_to(void* destination, DType type) const;
};

// Watches a run without changing its plan.
class Observer {
 public:
  // Called after each layer, in order, on any one of the pool's threads. An exception ends the run and is passed on.
  virtual void layer_done(size_t layer, double seconds, std::span<const TensorView> outputs) = 0;

 protected:
  ~Observer() = default;
};

class Network {
 public:
  // Checks the graph and packs its weights. Move the graph in: each layer's raw weights are freed once packed.
  Network(GraphDef graph, const Kernels& kernels);
  ~Network();

  // Without the layers' attributes.
  const GraphDef& graph() const;

  // Cached. Reads the data only of those inputs that decide a shape.
  std::shared_ptr<const Plan> plan(std::span<const Input> inputs) const;

  // `inputs` are those that the plan was asked for, and `outputs` are dense buffers of its output shapes.
  // Allocates nothing once it has run a plan this large with as many threads.
  void run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs, ThreadPool* pool = nullptr,
           Observer* observer = nullptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tidl
