// The other layers of shape arithmetic: shape, product, range, cast and require.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/move/mover.h"

namespace tidl {
namespace {

class ShapeOf : public Layer {
 public:
  explicit ShapeOf(const LayerSource& source) {
    source.require_counts(1, 1, 1);
    require(source.outputs[0]->format.type == DType::i64, "its output must be int64");
  }

  bool reads_elements() const override { return false; }
  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override { return {{std::ssize(inputs[0].shape)}}; }

  Job prepare(Operands inputs, Operands) const override {
    return {.run = [shape = inputs[0].shape](const Run& run) { std::ranges::copy(shape, run.output<int64_t>(0)); }};
  }
};

// Of all elements, as a tensor of shape [1].
class Product : public Mover {
 public:
  explicit Product(const LayerSource& source) : Mover(source, 0) {
    require(type_ == DType::i64, "it takes only int64");
  }

  std::vector<Shape> output_shapes(Operands) const override { return {{1}}; }

  Job prepare(Operands inputs, Operands) const override {
    return {.run = [count = inputs[0].count()](const Run& run) {
      uint64_t product = 1;
      for (const int64_t factor : std::span(run.input<int64_t>(0), count)) product *= factor;
      *run.output<int64_t>(0) = product;
    }};
  }
};

// From a start towards a limit, by repeatedly adding a step.
class Range : public Layer {
 public:
  explicit Range(const LayerSource& source) {
    source.require_counts(3, 3, 1);
    type_ = source.outputs[0]->format.type;
    for (const TensorDef* input : source.inputs) require(input->format.type == type_, "its types differ");
  }

  bool needs_value(size_t) const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    for (const Operand& input : inputs) require(input.count() == 1 && input.value, "each bound must be one number");
    const double count = with_type(type_, [&]<class T>(T) {
      const auto bound = [&](size_t i) { return *static_cast<const T*>(inputs[i].value); };
      return length(bound(0), bound(1), bound(2));
    });
    require(count <= kMaxElements, "its length is not a number, or is past the limit of ", kMaxElements);
    return {{static_cast<int64_t>(std::max(count, 0.0))}};
  }

  Job prepare(Operands, Operands outputs) const override {
    return {.run = [type = type_, count = outputs[0].count()](const Run& run) {
      with_type(type, [&]<class T>(T) {
        T* values = run.output<T>(0);
        values[0] = *run.input<T>(0);
        for (int64_t i = 1; i < count; ++i) values[i] = values[i - 1] + *run.input<T>(2);
      });
    }};
  }

 private:
  template <class T>
  static double length(T start, T limit, T step) {
    require(step != 0, "its step is 0");
    if constexpr (std::is_floating_point_v<T>) {
      return std::ceil(static_cast<double>(limit - start) / step);
    } else {
      if (step > 0 ? start >= limit : start <= limit) return 0;
      // The distance may not fit the signed type.
      const uint64_t distance = uint64_t(std::max(start, limit)) - uint64_t(std::min(start, limit));
      return static_cast<double>((distance - 1) / (step > 0 ? uint64_t(step) : -uint64_t(step)) + 1);
    }
  }

  DType type_;
};

// Integers wrap around. Floats are truncated and saturate, and NaN becomes 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

class Cast : public Layer {
 public:
  explicit Cast(const LayerSource& source) {
    source.require_counts(1, 1, 1);
    from_ = source.inputs[0]->format.type;
    to_ = source.outputs[0]->format.type;
  }

  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }

  Job prepare(Operands inputs, Operands) const override {
    return {.run = [this, count = inputs[0].count()](const Run& run) {
      with_type(from_, [&]<class From>(From) {
        with_type(to_, [&]<class To>(To) {
          const From* source = run.input<From>(0);
          std::transform(source, source + count, run.output<To>(0), [](From value) { return convert<To>(value); });
        });
      });
    }};
  }

 private:
  DType from_, to_;
};

// Refuses the run unless its first input is true. Each {} in the text stands for one of the other inputs. It gives [1].
class Require : public Layer {
 public:
  explicit Require(const LayerSource& source) : failure_(source.attributes.text("failure")) {
    source.require_counts(1, kMaxRank, 1);
    for (const auto& tensors : {source.inputs, source.outputs}) {
      for (const TensorDef* tensor : tensors) require(tensor->format.type == DType::i64, "it takes only int64");
    }
  }

  bool needs_value(size_t) const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    for (const Operand& input : inputs) require(input.count() == 1, "each of its inputs must be one number");
    if (values_of(inputs[0])[0]) return {{1}};
    std::string text = failure_;
    for (const Operand& input : inputs.subspan(1)) {
      if (const size_t gap = text.find("{}"); gap != text.npos)
        text.replace(gap, 2, std::to_string(values_of(input)[0]));
    }
    fail(text);
  }

  Job prepare(Operands, Operands) const override {
    return {.run = [](const Run& run) { *run.output<int64_t>(0) = 1; }};
  }

 private:
  std::string failure_;
};

const bool registered =
    register_layer<ShapeOf>("shape", {.inputs = "data", .formats = Formats::any, .traits = kReadsShapeOnly | kCheap}) &&
    register_layer<Product>("product", {.inputs = "data", .formats = Formats::float_only}) &&
    register_layer<Range>("range",
                          {.inputs = "start, limit, step", .formats = Formats::float_only, .traits = kAccumulates}) &&
    register_layer<Cast>("cast", {.inputs = "data", .formats = Formats::float_only, .traits = kCheap | kPerFrame}) &&
    register_layer<Require>(
        "require", {.inputs = "a condition, then sizes; it gives [1], or refuses the run if the condition is 0",
                    .formats = Formats::float_only,
                    .attributes = {{"failure", Holds::text, kRequired, "the error, with `{}` for each size"}}});

}  // namespace
}  // namespace tidl
