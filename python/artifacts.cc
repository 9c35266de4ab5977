#include "runtime/artifacts.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tidl::python {
namespace {

const bool added = add_bindings([](py::module_& module) {
  module.def("move_into_folder", move_into_folder, py::call_guard<py::gil_scoped_release>());
  module.def("read_artifacts", [](const std::string& folder) {
    const Artifacts artifacts = without_gil([&] { return read_artifacts(folder); });
    py::list networks;
    for (const StoredSubgraph& subgraph : artifacts.subgraphs) {
      networks.append(py::bytes(reinterpret_cast<const char*>(subgraph.network.data()), subgraph.network.size()));
    }
    return py::make_tuple(text_to_python(artifacts.record), networks);
  });
});

}  // namespace
}  // namespace tidl::python
