#include "graph.h"

#include <pybind11/stl.h>

#include "kernels/math.h"
#include "ops/layer.h"
#include "ops/padding.h"
#include "runtime/checksum.h"
#include "runtime/format.h"

namespace tidl::python {
namespace {

DType dtype_from_python(const py::dtype& dtype) {
  for (const DType type : {DType::f32, DType::u8, DType::i8, DType::i16, DType::i32, DType::i64}) {
    if (dtype.equal(dtype_to_python(type))) return type;
  }
  fail("the engine has no element type ", py::str(dtype).cast<std::string>());
}

Array array_from_python(py::handle object) {
  const py::array array = py::array::ensure(object, py::array::c_style);
  require(bool(array), "an array was expected");
  return Array::copy_of(dtype_from_python(array.dtype()), {array.shape(), array.shape() + array.ndim()}, array.data());
}

py::array array_to_python(const Array& array) { return {dtype_to_python(array.type), array.shape, array.data.get()}; }

TensorDef tensor_from_python(const py::tuple& fields) {
  TensorDef tensor{fields[0].cast<std::string>(),
                   {dtype_from_python(fields[1].cast<py::dtype>()), fields[2].cast<std::vector<float>>(),
                    fields[3].cast<std::vector<int32_t>>()},
                   fields[4].cast<Shape>(),
                   std::nullopt};
  if (!fields[5].is_none()) tensor.constant = array_from_python(fields[5]);
  return tensor;
}

py::tuple tensor_to_python(const TensorDef& tensor) {
  return py::make_tuple(text_to_python(tensor.name), dtype_to_python(tensor.format.type), tensor.format.scales,
                        tensor.format.zero_points, tensor.shape,
                        tensor.constant ? py::object(array_to_python(*tensor.constant)) : py::object(py::none()));
}

LayerDef layer_from_python(const py::tuple& fields) {
  LayerDef layer{fields[0].cast<std::string>(),
                 fields[1].cast<std::string>(),
                 fields[2].cast<std::vector<int32_t>>(),
                 fields[3].cast<std::vector<int32_t>>(),
                 {}};
  for (const auto& [name, value] : fields[4].cast<py::dict>()) {
    auto& stored = layer.attributes.values[name.cast<std::string>()];
    if (py::isinstance<py::str>(value)) {
      stored = value.cast<std::string>();
    } else {
      stored = array_from_python(value);
    }
  }
  return layer;
}

py::tuple layer_to_python(const LayerDef& layer) {
  py::dict attributes;
  for (const auto& [name, value] : layer.attributes.values) {
    const Array* const array = std::get_if<Array>(&value);
    attributes[text_to_python(name)] =
        array ? py::object(array_to_python(*array)) : py::object(text_to_python(std::get<std::string>(value)));
  }
  return py::make_tuple(text_to_python(layer.kind), text_to_python(layer.name), layer.inputs, layer.outputs,
                        attributes);
}

py::tuple graph_to_python(const GraphDef& graph) {
  py::list tensors;
  py::list layers;
  for (const TensorDef& tensor : graph.tensors) tensors.append(tensor_to_python(tensor));
  for (const LayerDef& layer : graph.layers) layers.append(layer_to_python(layer));
  return py::make_tuple(tensors, layers, graph.inputs, graph.outputs);
}

std::span<const std::byte> bytes_from_python(const py::bytes& data) {
  const std::string_view text = data;
  return std::as_bytes(std::span(text));
}

py::list kinds_to_python() {
  constexpr const char* kFormats[] = {"any", "float_only", "copies", "copies_or_converts"};
  constexpr const char* kHolds[] = {"integer", "integers", "real", "reals", "numbers", "text"};
  py::list kinds;
  for (const auto& [name, kind] : layer_kinds()) {
    const LayerSchema& schema = kind.schema;
    py::list traits, attributes;
    for (const auto& [word, trait] : kTraitNames) {
      if (schema.has(trait)) traits.append(word);
    }
    for (const AttributeRule& rule : schema.attributes) {
      attributes.append(py::make_tuple(rule.name, kHolds[static_cast<int>(rule.holds)], rule.optional, rule.note));
    }
    kinds.append(py::make_tuple(name, schema.inputs, kFormats[static_cast<int>(schema.formats)], traits, attributes));
  }
  return kinds;
}

py::dict step_arities() {
  const MathKernels& math = available_kernels().front().math;
  py::dict arities;
  for (const StepKernel& step : std::span(math.steps, math.step_count)) arities[py::cast(step.name)] = step.arity;
  return arities;
}

const bool added = add_bindings([](py::module_& module) {
  module.attr("FORMAT_VERSION") = kFormatVersion;
  module.def("layer_kinds", &kinds_to_python);
  module.def("same_padding", [](int64_t size, int64_t extent, int64_t stride, bool lower) {
    require(stride > 0, "a stride must be positive");
    const auto [before, after] = same_padding(size, extent, stride, lower);
    return py::make_tuple(before, after);
  });
  module.def("step_arities", &step_arities);
  module.def("serialize", [](const py::tuple& graph, std::string_view metadata) {
    return py::bytes(without_gil([&, stored = graph_from_python(graph)] { return serialize(stored, metadata); }));
  });
  module.def("parse", [](const py::bytes& data) {
    const StoredGraph stored = without_gil([bytes = bytes_from_python(data)] { return parse(bytes); });
    return py::make_tuple(graph_to_python(stored.graph), text_to_python(stored.metadata));
  });
  module.def("checksum", [](const py::bytes& data) {
    return without_gil([bytes = bytes_from_python(data)] { return checksum_of(bytes); });
  });
  module.def("checksum_files", [](const std::vector<std::string>& paths) {
    const py::gil_scoped_release released;
    Checksum checksum;
    for (const std::string& path : paths) checksum.add_file(path);
    return checksum.value();
  });
});

}  // namespace

py::dtype dtype_to_python(DType type) { return py::dtype(name_of(type)); }

GraphDef graph_from_python(const py::tuple& fields) {
  GraphDef graph{{}, {}, fields[2].cast<std::vector<int32_t>>(), fields[3].cast<std::vector<int32_t>>()};
  for (const py::handle tensor : fields[0]) graph.tensors.push_back(tensor_from_python(tensor.cast<py::tuple>()));
  for (const py::handle layer : fields[1]) graph.layers.push_back(layer_from_python(layer.cast<py::tuple>()));
  return graph;
}

}  // namespace tidl::python
