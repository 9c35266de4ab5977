#include <vector>

#include "base/error.h"
#include "bindings.h"

namespace tidl::python {
namespace {

std::vector<Bindings>& all_bindings() {
  static std::vector<Bindings> all;
  return all;
}

}  // namespace

bool add_bindings(Bindings bindings) {
  all_bindings().push_back(bindings);
  return true;
}

py::str text_to_python(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(decoded);
}

PYBIND11_MODULE(_engine, module) {
  module.doc() = "The C++ engine. _engine.pyi describes it.";
  static const py::handle error_type = py::exception<Error>(module, "Error", PyExc_RuntimeError).release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      py::set_error(error_type, text_to_python(error.what()));
    }
  });
  for (const Bindings bindings : all_bindings()) bindings(module);
}

}  // namespace tidl::python
