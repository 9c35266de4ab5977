#include <pybind11/stl.h>

#include "graph.h"
#include "kernels/kernels.h"
#include "ops/conv/choice.h"

namespace tidl::python {
namespace {

using namespace py::literals;
using Pair = std::array<int64_t, 2>;

const Family& family_named(std::string_view name) {
  std::string choices;
  for (const Family* family : known_families()) {
    if (family->name == name) return *family;
    choices.append(choices.empty() ? "" : ", ").append(family->name);
  }
  fail("the kernel family '", name, "' is unknown; choose from: ", choices);
}

py::dict describe_families() {
  py::dict all;
  for (const Family* family : known_families()) {
    const Rates& rates = family->rates;
    all[family->name] =
        py::dict("lanes"_a = family->lanes, "uses_depth"_a = family->packing.depth != DepthUse::ignored,
                 "float_rate"_a = rates.floats, "element_cycles"_a = rates.element, "curve_cycles"_a = rates.curve,
                 "wide_store_cycles"_a = rates.wide_store, "wide_load_cycles"_a = rates.wide_load);
  }
  return all;
}

DType type_of_bits(int bits, DType narrow) { return bits > 16 ? DType::f32 : bits > 8 ? DType::i16 : narrow; }

py::tuple conv_cost(std::string_view name, const std::array<int64_t, 4>& weights, int64_t groups, const Pair& strides,
                    const Pair& dilations, const std::array<int64_t, 3>& size, int input_bits, int weight_bits,
                    int depth, bool wide) {
  const Family& family = family_named(name);
  require(element_count(weights) > 0 && groups > 0 && weights[0] % groups == 0 && 0 <= depth && depth <= 8 &&
              (input_bits > 16) == (weight_bits > 16),
          "no convolution has this form");
  element_count(size);
  const conv::Form form{.input_type = type_of_bits(input_bits, DType::u8),
                        .weight_type = type_of_bits(weight_bits, DType::i8),
                        .inputs = weights[3] * groups,
                        .outputs = weights[0],
                        .groups = groups,
                        .taps = {weights[1], weights[2]},
                        .strides = strides,
                        .dilations = dilations};
  const conv::Limits limits{.depth = depth, .wide = wide, .carries = wide};
  const conv::OutputSize output{size[0], size[1], size[2]};
  const conv::Choice choice = conv::choose(family, form, limits, output);
  return py::make_tuple(choice.name(), conv::cycles(family, form, limits, output, choice));
}

const bool added = add_bindings([](py::module_& module) {
  module.def("kernel_families", [] {
    std::vector<std::string_view> names;
    for (const Kernels& kernels : available_kernels()) names.push_back(kernels.family.name);
    return names;
  });
  module.def("known_families", &describe_families);
  module.def("conv_cost", &conv_cost, "family"_a, "weights"_a, "groups"_a, "strides"_a, "dilations"_a, "size"_a,
             py::kw_only(), "input_bits"_a = 8, "weight_bits"_a = 8, "depth"_a = 0, "wide"_a = false);
});

}  // namespace
}  // namespace tidl::python
