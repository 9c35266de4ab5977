#include "provider/network_kernel.h"

#include <algorithm>
#include <thread>

#include "provider/halves.h"
#include "provider/profiler.h"
#include "provider/termination.h"
#include "runtime/format.h"
#include "runtime/network.h"

namespace tidl {
namespace {

constexpr int element_type_of(DType type) {
  constexpr int kTypes[] = {ort::kUint8, ort::kInt8, ort::kInt16, ort::kInt32, ort::kInt64, ort::kFloat32};
  return kTypes[static_cast<int>(type)];
}

class SessionPool final : public ThreadPool {
 public:
  explicit SessionPool(const OrtKernelContext* context) : context_(context) {}

  // ONNX Runtime does not tell the size of its pool.
  size_t max_threads() const override {
    static const size_t cores = std::max(1u, std::thread::hardware_concurrency());
    return cores;
  }
  void parallel_for(size_t count, Task task, void* closure) override {
    ort::KernelContext_ParallelFor(context_, task, count, 0, closure);
  }
  bool is_cancelled() const override { return termination_.is_requested(); }

 private:
  const OrtKernelContext* context_;
  const Termination termination_ = Termination::of_this_thread();
};

// Outputs that the model no longer asks for become intermediate tensors, which have their place in the arena.
GraphDef with_wanted_outputs(GraphDef graph, const Ports& ports) {
  require(graph.inputs.size() == ports.input_names().size() && graph.outputs.size() == ports.output_names().size(),
          "it has other inputs or outputs than its place in the model; compile again");
  std::vector<int32_t> wanted;
  for (const size_t output : ports.wanted_outputs()) wanted.push_back(graph.outputs[output]);
  graph.outputs = std::move(wanted);
  return graph;
}

HalfCopies& half_copies() {
  thread_local HalfCopies copies;
  return copies;
}

class NetworkKernel final : public Kernel {
 public:
  NetworkKernel(size_t index, StoredGraph stored, const Kernels& kernels, const Ports& ports, TraceSettings trace,
                const Log& log, RangeReport& report, bool is_qdq)
      : index_(index),
        network_(with_wanted_outputs(std::move(stored.graph), ports), kernels),
        ports_(ports),
        report_(report) {
    const GraphDef& graph = network_.graph();
    for (size_t i = 0; i < graph.inputs.size(); ++i) require_type(graph.inputs[i], ports.input_types()[i]);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      require_type(graph.outputs[i], ports.output_types()[ports.wanted_outputs()[i]]);
    }
    if (report.wanted()) network_.watch_ranges(read_expectations(graph, stored.metadata, is_qdq));
    if (trace.level > 0) tracer_.emplace(index, graph, stored.metadata, std::move(trace), log);
  }

  void compute(OrtKernelContext* context, Stamp& inputs_ready) override try {
    thread_local std::vector<Input> inputs;
    inputs.clear();
    HalfCopies& halves = half_copies();
    halves.begin_run();
    for (size_t i = 0; i < ports_.input_names().size(); ++i) {
      const HostTensor tensor = ports_.input(context, i);
      const void* data = tensor.bytes.data();
      inputs.push_back({tensor.shape, tensor.type == ort::kFloat16 ? halves.of_input(data, tensor.shape) : data});
    }
    const std::shared_ptr<const Plan> plan = network_.plan(inputs);

    const OutputBuffers outputs = [this, context](const std::vector<Shape>& shapes) {
      return outputs_in(context, shapes);
    };
    inputs_ready.set();
    SessionPool pool(context);
    const std::shared_ptr<Profile> profile = current_profile();
    std::optional<ProfiledRun> profiled;
    Observer* observer = profile ? &profiled.emplace(*profile, index_, network_.graph()) : nullptr;
    const std::vector<Excursion> excursions = tracer_ ? tracer_->run(network_, *plan, inputs, outputs, pool, observer)
                                                      : network_.run(*plan, inputs, outputs, &pool, observer);
    halves.write_outputs();
    if (!excursions.empty()) report_.add(network_.graph(), excursions);
  } catch (const Error& error) {
    fail("subgraph ", index_, ": ", error.what());
  }

 private:
  std::span<void* const> outputs_in(OrtKernelContext* context, const std::vector<Shape>& shapes) const {
    thread_local std::vector<void*> outputs;
    outputs.clear();
    for (size_t i = 0; i < shapes.size(); ++i) {
      const size_t port = ports_.wanted_outputs()[i];
      void* data = ports_.output(context, port, shapes[i]);
      outputs.push_back(ports_.output_types()[port] == ort::kFloat16 ? half_copies().of_output(data, shapes[i]) : data);
    }
    return outputs;
  }

  void require_type(int32_t index, int element_type) const {
    const TensorDef& tensor = network_.graph().tensors[index];
    require(element_type_of(tensor.format.type) == (element_type == ort::kFloat16 ? ort::kFloat32 : element_type),
            "its tensor '", tensor.name, "' has another type in the model; compile again");
  }

  size_t index_;
  Network network_;
  const Ports& ports_;
  RangeReport& report_;
  std::optional<Tracer> tracer_;
};

}  // namespace

std::unique_ptr<Kernel> make_network_kernel(size_t index, StoredSubgraph subgraph, const Ports& ports,
                                            TraceSettings trace, const Log& log, RangeReport& report, bool is_qdq) {
  const Kernels& kernels = select_kernels();
  try {
    StoredGraph stored = parse(std::move(subgraph.network));
    return std::make_unique<NetworkKernel>(index, std::move(stored), kernels, ports, std::move(trace), log, report,
                                           is_qdq);
  } catch (const Error& error) {
    fail("cannot load '", subgraph.path, "': ", error.what());
  }
}

Buffer without_unwanted_outputs(const Buffer& network, const Ports& ports) {
  if (ports.wanted_outputs().size() == ports.output_names().size()) return network;
  StoredGraph stored = parse(network.bytes());
  const std::string file = serialize(with_wanted_outputs(std::move(stored.graph), ports), stored.metadata);
  return Buffer::copy_of(std::as_bytes(std::span(file)));
}

}  // namespace tidl
