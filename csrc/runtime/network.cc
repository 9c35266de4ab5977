#include "runtime/network.h"

#include <algorithm>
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
    Loan(WorkspacePool& pool, const LoadedGraph& loaded) : pool_(pool) {
      const std::lock_guard lock(pool.mutex_);
      if (pool.idle_.empty()) pool.idle_.emplace_front(loaded);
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

// Whether an output lies on an input, as when a caller binds one buffer to both.
bool overwrites_inputs(const GraphDef& graph, const Plan& plan, std::span<const Input> inputs,
                       std::span<void* const> outputs) {
  for (size_t input = 0; input < inputs.size(); ++input) {
    const auto read = reinterpret_cast<uintptr_t>(inputs[input].data);
    const auto read_end = read + plan.tensors[graph.inputs[input]].bytes;
    for (size_t output = 0; output < outputs.size(); ++output) {
      const auto written = reinterpret_cast<uintptr_t>(outputs[output]);
      const auto written_end = written + plan.tensors[graph.outputs[output]].bytes;
      if (std::max(read, written) < std::min(read_end, written_end)) return true;
    }
  }
  return false;
}

template <class Action>
void for_each_frame(const GraphDef& graph, const Plan& single, std::span<const Input> inputs,
                    std::span<void* const> outputs, const Action& action) {
  thread_local std::vector<Input> sources;
  thread_local std::vector<void*> targets;
  sources.resize(inputs.size()), targets.resize(outputs.size());
  for (int64_t frame = 0; frame < inputs[0].shape[0]; ++frame) {
    const auto offset = [&](int32_t tensor) {
      return frame * element_count(single.tensors[tensor].shape) * size_of(graph.tensors[tensor].format.type);
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int32_t tensor = graph.inputs[i];
      sources[i] = {single.tensors[tensor].shape, static_cast<const std::byte*>(inputs[i].data) + offset(tensor)};
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      targets[i] = static_cast<std::byte*>(outputs[i]) + offset(graph.outputs[i]);
    action(sources, targets);
  }
}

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
  std::optional<RangeWatch> watch;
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

void Network::watch_ranges(Expectations expectations) {
  state_->watch.emplace(state_->loaded, std::move(expectations));
}

std::vector<Excursion> Network::run(const Plan& first, std::span<const Input> inputs, const OutputBuffers& buffers,
                                    ThreadPool* pool, Observer* observer) const {
  require(inputs.size() == graph().inputs.size(), "wrong number of inputs");
  return reporting_memory("running", [&] {
    const RangeWatch* watch = state_->watch ? &*state_->watch : nullptr;
    RangeWatch::Findings findings;
    WorkspacePool::Loan workspace(state_->workspaces, state_->loaded);
    std::shared_ptr<const Plan> later;
    for (size_t stage = 1; stage < state_->loaded.stages.size(); ++stage) {
      workspace->run(later ? *later : first, inputs, {}, pool, observer, watch, findings);
      later = state_->plans.get_next(later ? *later : first, workspace->rows_found());
    }

    const Plan& plan = later ? *later : first;
    const std::span<void* const> outputs = buffers(plan.output_shapes);
    require(outputs.size() == graph().outputs.size(), "wrong number of outputs");
    std::vector<Buffer> copies;
    std::vector<Input> copied_inputs;
    if (overwrites_inputs(graph(), plan, inputs, outputs)) {
      for (size_t index = 0; index < inputs.size(); ++index) {
        const std::span bytes(static_cast<const std::byte*>(inputs[index].data),
                              plan.tensors[graph().inputs[index]].bytes);
        copied_inputs.push_back({inputs[index].shape, copies.emplace_back(Buffer::copy_of(bytes)).data()});
      }
      inputs = copied_inputs;
    }
    if (plan.one_frame && !observer) {
      for_each_frame(graph(), *plan.one_frame, inputs, outputs, [&](const auto& sources, const auto& targets) {
        workspace->run(*plan.one_frame, sources, targets, pool, nullptr, watch, findings);
      });
    } else {
      workspace->run(plan, inputs, outputs, pool, observer, watch, findings);
    }
    return std::move(findings.excursions);
  });
}

}  // namespace tidl
