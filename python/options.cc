#include "runtime/options.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings.h"

namespace tidl::python {
namespace {

const bool added = add_bindings([](py::module_& module) {
  module.def("parse_options", [](const std::map<std::string, std::string>& given, const ListReader& read_list) {
    const Options options = parse_options(given, read_list);
    return py::make_tuple(options.values, options.warnings);
  });
  module.def("option_table", [] {
    constexpr const char* kUses[] = {"compile", "both", "detection", "none"};
    constexpr const char* kTypes[] = {"flag", "integer", "real", "text", "names"};
    py::list rows;
    for (const OptionSpec& spec : option_table()) {
      rows.append(py::make_tuple(spec.key, kUses[static_cast<int>(spec.use)], kTypes[static_cast<int>(spec.type)],
                                 spec.fallback, spec.allowed, spec.meaning));
    }
    return rows;
  });
});

}  // namespace
}  // namespace tidl::python
