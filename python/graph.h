// Graphs cross the boundary as the plain tuples that _engine.pyi describes.
#pragma once

#include <pybind11/numpy.h>

#include "base/graph.h"
#include "bindings.h"

namespace tidl::python {

py::dtype dtype_to_python(DType type);
// Copies the arrays.
GraphDef graph_from_python(const py::tuple& graph);

}  // namespace tidl::python
