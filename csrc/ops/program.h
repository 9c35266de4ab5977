// A layer's function as its attributes give it, checked. Only Function uses it; function.h explains the numbering.
#pragma once

#include <array>
#include <optional>

#include "kernels/math.h"
#include "ops/codec.h"
#include "ops/layer.h"

namespace tidl {

constexpr int kMaxOperands = 64;
constexpr int kMaxSteps = 64;
constexpr int kMaxValues = 1 + kMaxOperands + kMaxSteps;

struct Program {
  struct Input {
    Codec codec;
    bool constant;
    std::optional<float> scalar;  // The value of a constant of one element.
  };
  struct Step {
    const StepKernel* kernel;
    std::array<int, kMaxArity> values;

    std::span<const int> arguments() const { return {values.data(), static_cast<size_t>(kernel->arity)}; }
  };

  struct Clamp {
    int value;
    Bounds bounds;
  };

  // A standalone program has no value 0, and takes every input of the layer as an operand.
  Program(const LayerSource& source, bool standalone);

  int first_step() const { return 1 + static_cast<int>(operands.size()); }
  // The value that is stored.
  int last() const { return first_step() - 1 + static_cast<int>(steps.size()); }
  const Input* operand(int value) const { return value > 0 && value < first_step() ? &operands[value - 1] : nullptr; }
  // The step that makes a value, if it has that name.
  const Step* step(int value, std::string_view name) const;
  // The last step, if it clamps between two constant numbers that are in order.
  std::optional<Clamp> closing_clamp() const;

  const Kernels& kernels;
  Codec output;
  size_t own_inputs;
  std::vector<Input> operands;
  std::vector<Step> steps;
};

}  // namespace tidl
