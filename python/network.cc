#include "runtime/network.h"

#include <pybind11/stl.h>

#include "fresh_threads.h"
#include "graph.h"

namespace tidl::python {
namespace {

class Recorder final : public Observer {
 public:
  Recorder(const GraphDef& graph, py::handle observe) : graph_(graph), observe_(observe) {}

  void layer_done(size_t, double layer_seconds, std::span<const TensorView> outputs) override {
    seconds.push_back(layer_seconds);
    if (observe_.is_none()) return;
    const py::gil_scoped_acquire acquired;
    for (const TensorView& output : outputs) {
      const DType type = graph_.tensors[output.index].format.type;
      py::array array(dtype_to_python(type), output.shape);
      output.copy_to(array.mutable_data(), type);
      observe_(output.index, array);
    }
  }

  std::vector<double> seconds;

 private:
  const GraphDef& graph_;
  py::handle observe_;
};

// Checked inputs, and their plan.
class Call {
 public:
  Call(const Network& network, const std::vector<py::array>& arrays) {
    const GraphDef& graph = network.graph();
    for (size_t index = 0; index < std::min(arrays.size(), graph.inputs.size()); ++index) {
      const TensorDef& tensor = graph.tensors[graph.inputs[index]];
      const py::array& array = arrays[index];
      require(array.dtype().equal(dtype_to_python(tensor.format.type)) && (array.flags() & py::array::c_style),
              "input '", tensor.name, "' must be a dense array of ", name_of(tensor.format.type));
    }
    for (const py::array& array : arrays) inputs.push_back({{array.shape(), size_t(array.ndim())}, array.data()});
    plan = without_gil([&] { return network.plan(inputs); });
  }

  std::vector<Input> inputs;
  std::shared_ptr<const Plan> plan;
};

std::vector<py::array> observed_run(const Network& network, const Call& call, size_t threads, Observer& observer) {
  const GraphDef& graph = network.graph();
  std::vector<py::array> outputs;
  std::vector<void*> buffers;
  const OutputBuffers allocate = [&](const std::vector<Shape>& shapes) -> std::span<void* const> {
    const py::gil_scoped_acquire acquired;
    for (size_t index = 0; index < shapes.size(); ++index) {
      const DType type = graph.tensors[graph.outputs[index]].format.type;
      buffers.push_back(outputs.emplace_back(dtype_to_python(type), shapes[index]).mutable_data());
    }
    return buffers;
  };
  FreshThreads pool(threads);
  without_gil([&] { network.run(*call.plan, call.inputs, allocate, &pool, &observer); });
  return outputs;
}

py::tuple run(const Network& network, const std::vector<py::array>& inputs, size_t threads, const py::object& observe) {
  Recorder recorder(network.graph(), observe);
  const std::vector<py::array> outputs = observed_run(network, Call(network, inputs), threads, recorder);
  return py::make_tuple(outputs, recorder.seconds);
}

// What the plans of all stages say together.
struct Description final : Observer {
  void stage_begins(const Plan& plan) override {
    shapes.resize(plan.tensors.size());
    for (size_t tensor = 0; tensor < shapes.size(); ++tensor) {
      if (!plan.tensors[tensor].shape.empty()) shapes[tensor] = plan.tensors[tensor].shape;
    }
    for (size_t layer = plan.first_layer; layer < plan.end_layer; ++layer) {
      jobs.emplace_back(plan.layers[layer].job.method, plan.layers[layer].job.multiply_accumulates);
    }
    arena_bytes += plan.arena_bytes;
  }
  void layer_done(size_t, double, std::span<const TensorView>) override {}

  std::vector<Shape> shapes;
  std::vector<std::pair<std::string, int64_t>> jobs;
  size_t arena_bytes = 0;
};

py::tuple describe_plan(const Network& network, const std::vector<py::array>& inputs) {
  const Call call(network, inputs);
  Description description;
  if (call.plan->output_shapes.size() == network.graph().outputs.size()) {
    description.stage_begins(*call.plan);
  } else {  // Only a run tells the sizes of the later stages.
    observed_run(network, call, 1, description);
  }
  return py::make_tuple(description.shapes, description.jobs, description.arena_bytes);
}

const bool added = add_bindings([](py::module_& module) {
  py::class_<Network>(module, "Network")
      .def(py::init([](const py::tuple& graph, std::string_view isa) {
        GraphDef stored = graph_from_python(graph);
        const Kernels& kernels = select_kernels(isa);
        return without_gil([&] { return std::make_unique<Network>(std::move(stored), kernels); });
      }))
      .def("plan", &describe_plan)
      .def("run", &run);
});

}  // namespace
}  // namespace tidl::python
