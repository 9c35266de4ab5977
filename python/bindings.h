// The module tidl_ep._engine. Each file adds its own names with:
//   const bool added = add_bindings([](py::module_& module) { ... });
#pragma once

#include <pybind11/pybind11.h>

namespace py = pybind11;

namespace tidl::python {

using Bindings = void (*)(py::module_& module);
bool add_bindings(Bindings bindings);

// Names come from files, so they need not be valid UTF-8.
py::str text_to_python(std::string_view text);

template <class Action>
auto without_gil(const Action& action) {
  const py::gil_scoped_release released;
  return action();
}

}  // namespace tidl::python
