#include "ops/program.h"

#include <algorithm>

namespace tidl {
namespace {

const Format& output_format(const LayerSource& source) {
  require(!source.outputs.empty(), "wrong number of inputs or outputs");
  return source.outputs[0]->format;
}

Program::Input read_operand(const TensorDef& tensor, const Kernels& kernels) {
  Program::Input input{Codec(tensor.format, kernels), tensor.constant.has_value(), std::nullopt};
  if (tensor.constant && tensor.constant->type == tensor.format.type && element_count(tensor.constant->shape) == 1) {
    input.codec.load(tensor.constant->data.get(), 1, {0, 1, 0, 1}, &input.scalar.emplace());
  }
  return input;
}

std::vector<Program::Step> read_steps(const Attributes& attributes, const MathKernels& math, int lowest_value,
                                      int first_step) {
  std::string_view names = attributes.text("steps");
  if (names.empty()) return {};
  const std::span known(math.steps, math.step_count);
  const std::vector<int64_t> arguments = attributes.integers("arguments", -1, lowest_value, kMaxValues);
  auto argument = arguments.begin();
  std::vector<Program::Step> steps;
  while (!names.empty()) {
    require(steps.size() < kMaxSteps, "a function has more than ", kMaxSteps, " steps");
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    const auto kernel = std::ranges::find(known, name, &StepKernel::name);
    require(kernel != known.end(), "a function has the unknown step '", name, "'");
    Program::Step step{&*kernel, {}};
    for (int i = 0; i < kernel->arity; ++i, ++argument) {
      require(argument != arguments.end(), "the step '", name, "' lacks an argument");
      require(*argument < first_step + std::ssize(steps), "the step '", name, "' takes a value that comes after it");
      step.values[i] = static_cast<int>(*argument);
    }
    steps.push_back(step);
  }
  require(argument == arguments.end(), "a function has more arguments than its steps take");
  return steps;
}

}  // namespace

Program::Program(const LayerSource& source, bool standalone)
    : kernels(source.kernels), output(output_format(source), source.kernels) {
  const Attributes& attributes = source.attributes;
  const int64_t most = std::min<int64_t>(std::ssize(source.inputs), kMaxOperands);
  const size_t count = attributes.has("operands") ? attributes.integer("operands", 0, most) : 0;
  own_inputs = source.inputs.size() - count;
  const bool converts = standalone && source.inputs.size() == 1;
  if (converts) own_inputs = 0;
  require(!standalone || (own_inputs == 0 && most > 0), "every input must be an operand of the function");

  for (size_t i = own_inputs; i < source.inputs.size(); ++i)
    operands.push_back(read_operand(*source.inputs[i], kernels));
  if (attributes.has("steps")) steps = read_steps(attributes, kernels.math, standalone ? 1 : 0, first_step());
}

const Program::Step* Program::step(int value, std::string_view name) const {
  return value >= first_step() && steps[value - first_step()].kernel->name == name ? &steps[value - first_step()]
                                                                                   : nullptr;
}

std::optional<Program::Clamp> Program::closing_clamp() const {
  const Step* clamp = step(last(), "clamp");
  if (!clamp) return std::nullopt;
  const Input *low = operand(clamp->values[1]), *high = operand(clamp->values[2]);
  if (!low || !high || !low->scalar || !high->scalar || !(*low->scalar <= *high->scalar)) return std::nullopt;
  return Clamp{clamp->values[0], {*low->scalar, *high->scalar}};
}

}  // namespace tidl
