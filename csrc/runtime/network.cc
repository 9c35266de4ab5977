#include "runtime/network.h"

#include <list>
#include <mutex>

#include "runtime/float_environment.h"
#include "runtime/loaded_graph.h"
#include "runtime/plan_cache.h"
#include "runtime/workspace.h"

namespace tidl {
namespace {

// Holds as many workspaces as there have been runs at once. Splicing moves them in and out without allocating.
class WorkspacePool {
 public:
  class Loan {
   public:
    Loan(WorkspacePool& pool, const GraphDef& graph) : pool_(pool) {
      const std::lock_guard lock(pool.mutex_);
      if (pool.idle_.empty()) pool.idle_.emplace_front(graph);
      held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
    }
    ~Loan() {
      const std::lock_guard lock(pool_.mutex_);
      pool_.idle_.splice(pool_.idle_.begin(), held_);
    }
    Workspace* operator->() { return &held_.front(); }

   private:
    WorkspacePool& pool_;
    std::list<Workspace> held_;
  };

 private:
  std::mutex mutex_;
  std::list<Workspace> idle_;
};

template <class Action>
auto reporting_memory(const char* activity, const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail("out of memory while ", activity);
  }
}

}  // namespace

struct Network::State {
  State(GraphDef graph, const Kernels& kernels) : loaded(std::move(graph), kernels), plans(loaded) {}

  const LoadedGraph loaded;
  PlanCache plans;
  WorkspacePool workspaces;
};

Network::Network(GraphDef graph, const Kernels& kernels) {
  const StandardFloatEnvironment environment;
  state_ = reporting_memory("loading", [&] { return std::make_unique<State>(std::move(graph), kernels); });
}

Network::~Network() = default;

const GraphDef& Network::graph() const { return state_->loaded.graph; }

std::shared_ptr<const Plan> Network::plan(std::span<const Input> inputs) const {
  return reporting_memory("planning", [&] { return state_->plans.get(inputs); });
}

void Network::run(const Plan& plan, std::span<const Input> inputs, std::span<void* const> outputs, ThreadPool* pool,
                  Observer* observer) const {
  require(inputs.size() == graph().inputs.size() && outputs.size() == graph().outputs.size(),
          "wrong number of inputs or outputs");
  reporting_memory(
      "running", [&] { WorkspacePool::Loan(state_->workspaces, graph())->run(plan, inputs, outputs, pool, observer); });
}

}  // namespace tidl
