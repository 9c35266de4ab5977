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

py::tuple run(const Network& network, const std::vector<py::array>& inputs, size_t threads, const py::object& observe) {
  const Call call(network, inputs);
  const GraphDef& graph = network.graph();
  std::vector<py::array> outputs;
  std::vector<void*> buffers;
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const DType type = graph.tensors[graph.outputs[index]].format.type;
    buffers.push_back(outputs.emplace_back(dtype_to_python(type), call.plan->output_shapes[index]).mutable_data());
  }
  FreshThreads pool(threads);
  Recorder recorder(graph, observe);
  without_gil([&] { network.run(*call.plan, call.inputs, buffers, &pool, &recorder); });
  return py::make_tuple(outputs, recorder.seconds);
}

py::tuple describe_plan(const Network& network, const std::vector<py::array>& inputs) {
  const Call call(network, inputs);
  py::list shapes;
  py::list jobs;
  for (const PlannedTensor& tensor : call.plan->tensors) shapes.append(tensor.shape);
  for (const PlannedLayer& layer : call.plan->layers) {
    jobs.append(py::make_tuple(layer.job.method, layer.job.multiply_accumulates));
  }
  return py::make_tuple(shapes, jobs, call.plan->arena_bytes);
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
