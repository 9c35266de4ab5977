// The one element-wise function of the engine: a short list of float steps. It is a layer by itself, and the end of
// any layer that computes floats, which thereby never rounds its own result to 8 bits before the activation.
//
// Values are numbered: 0 is the owning layer's result, 1 to n are the operands (the layer's last n inputs, broadcast),
// and each step adds one. The last value is stored. The attributes are `operands` (n), `steps` (names between spaces)
// and `arguments` (the value numbers that the steps take, one after another). Without them, the result is stored as it
// is.
#pragma once

#include <optional>

#include "ops/codec.h"
#include "ops/layer.h"

namespace tidl {

// A function that is at most `clamp(result + residual, low, high)`. Convolutions do this much in registers.
struct LinearForm {
  std::optional<size_t> residual;  // An index among the layer's inputs; never a constant.
  float low;                       // Infinite where there is no bound.
  float high;
};

// A function bound to the shapes of one plan.
class FunctionEpilogue {
 public:
  virtual ~FunctionEpilogue() = default;
  virtual size_t scratch_bytes() const = 0;
  // Applies the function to a dense block of the layer's result, which it may overwrite, and stores the block in the
  // layer's first output. `result` is null for a function that does not use value 0, and is followed by kSlack bytes.
  virtual void finish(float* result, const Block& block, const Run& run, std::byte* scratch) const = 0;
};

struct Program;  // ops/program.h

class Function {
 public:
  explicit Function(const LayerSource& source);
  // For a layer that is nothing but its function: every input is an operand, and there is no value 0.
  static Function standalone(const LayerSource& source);

  // How many of the layer's inputs come before the function's operands.
  size_t own_inputs() const;
  std::optional<LinearForm> linear_form() const;
  Bounds bounds() const;
  bool has_steps() const;
  // The shape to which the layer's result and the operands broadcast.
  Shape output_shape(const Shape& result, Operands inputs) const;

  // The whole layer's job, from a `compute` whose job hands the result to the epilogue in blocks of any size. A result
  // that must be broadcast is first collected in the shared scratch, of which `taken` is then in use.
  using Compute = std::function<Job(std::shared_ptr<const FunctionEpilogue>, ScratchLayout taken)>;
  Job prepare(const Shape& result, Operands inputs, const Operand& output, const Compute& compute) const;
  // The whole job of a standalone function.
  Job prepare_standalone(Operands inputs, const Operand& output) const;

 private:
  explicit Function(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace tidl
