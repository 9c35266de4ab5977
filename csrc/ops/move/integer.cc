// Arithmetic on integers, with broadcasting. It is done in 64 bits and wraps around to the output's type.
#include <algorithm>
#include <array>

#include "ops/move/mover.h"

namespace tidl {
namespace {

using Int = int64_t;
using Bits = uint64_t;  // Overflow is defined for these.

Int negate(Int a) { return -Bits(a); }

Int divide(Int a, Int b) {
  require(b != 0, "it divides an integer by zero");
  return b == -1 ? negate(a) : a / b;
}

Int remainder_of(Int a, Int b) { return Bits(a) - Bits(divide(a, b)) * Bits(b); }

Int modulo(Int a, Int b) {
  const Int rest = remainder_of(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Int power(Int base, Int exponent) {
  if (exponent < 0) return exponent % 2 ? divide(1, base) : divide(1, base) != 0;
  Bits result = 1;
  for (Bits square = base; exponent; exponent /= 2, square *= square) result *= exponent % 2 ? square : 1;
  return result;
}

struct Operation {
  std::string_view name;
  size_t operands;
  Int (*apply)(const Int* x);
};

constexpr Operation kOperations[] = {
    {"neg", 1, [](const Int* x) { return negate(x[0]); }},
    {"abs", 1, [](const Int* x) { return x[0] < 0 ? negate(x[0]) : x[0]; }},
    {"sign", 1, [](const Int* x) -> Int { return (x[0] > 0) - (x[0] < 0); }},
    {"not", 1, [](const Int* x) -> Int { return !x[0]; }},
    {"add", 2, [](const Int* x) -> Int { return Bits(x[0]) + Bits(x[1]); }},
    {"sub", 2, [](const Int* x) -> Int { return Bits(x[0]) - Bits(x[1]); }},
    {"mul", 2, [](const Int* x) -> Int { return Bits(x[0]) * Bits(x[1]); }},
    {"div", 2, [](const Int* x) { return divide(x[0], x[1]); }},
    {"mod", 2, [](const Int* x) { return modulo(x[0], x[1]); }},
    {"fmod", 2, [](const Int* x) { return remainder_of(x[0], x[1]); }},
    {"pow", 2, [](const Int* x) { return power(x[0], x[1]); }},
    {"min", 2, [](const Int* x) { return std::min(x[0], x[1]); }},
    {"max", 2, [](const Int* x) { return std::max(x[0], x[1]); }},
    {"and", 2, [](const Int* x) { return x[0] & x[1]; }},
    {"or", 2, [](const Int* x) { return x[0] | x[1]; }},
    {"xor", 2, [](const Int* x) { return x[0] ^ x[1]; }},
    {"equal", 2, [](const Int* x) -> Int { return x[0] == x[1]; }},
    {"less", 2, [](const Int* x) -> Int { return x[0] < x[1]; }},
    {"less_equal", 2, [](const Int* x) -> Int { return x[0] <= x[1]; }},
    {"select", 3, [](const Int* x) { return x[0] ? x[1] : x[2]; }},
};

class Integer : public Layer {
 public:
  explicit Integer(const LayerSource& source) {
    const std::string& name = source.attributes.text("op");
    operation_ = std::ranges::find(kOperations, name, &Operation::name);
    require(operation_ != std::end(kOperations), "the attribute 'op' has the unknown value '", name, "'");
    source.require_counts(operation_->operands, operation_->operands, 1);
    for (const TensorDef* input : source.inputs) input_types_.push_back(input->format.type);
    output_type_ = source.outputs[0]->format.type;
    require(output_type_ != DType::f32 && std::ranges::count(input_types_, DType::f32) == 0, "it takes only integers");
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape;
    for (const Operand& input : inputs) shape = broadcast_together(shape, input.shape);
    return {shape};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const Shape& shape = outputs[0].shape;
    std::vector<Position> strides;
    for (const Operand& input : inputs) {
      Position& own = strides.emplace_back();
      int64_t stride = 1;
      for (size_t i = input.shape.size(), axis = shape.size(); i--; stride *= input.shape[i]) {
        own[--axis] = input.shape[i] == 1 ? 0 : stride;
      }
    }
    return {.run = [=, this](const Run& run) { compute(shape, strides, run); }};
  }

 private:
  using Position = std::array<int64_t, kMaxRank>;

  void compute(const Shape& shape, const std::vector<Position>& strides, const Run& run) const {
    Position at{};
    for (int64_t n = 0, count = element_count(shape); n < count; ++n) {
      Int operands[3] = {};
      for (size_t k = 0; k < strides.size(); ++k) {
        int64_t offset = 0;
        for (size_t i = 0; i < shape.size(); ++i) offset += at[i] * strides[k][i];
        operands[k] = with_type(input_types_[k], [&]<class T>(T) { return static_cast<Int>(run.input<T>(k)[offset]); });
      }
      with_type(output_type_, [&]<class T>(T) { run.output<T>(0)[n] = static_cast<T>(operation_->apply(operands)); });
      for (size_t i = shape.size(); i-- && ++at[i] == shape[i];) at[i] = 0;
    }
  }

  const Operation* operation_;
  std::vector<DType> input_types_;
  DType output_type_;
};

const bool registered = register_layer<Integer>(
    "integer", {.inputs = "1 to 3 operands", .formats = Formats::float_only, .attributes = {{"op", Holds::text}}});

}  // namespace
}  // namespace tidl
