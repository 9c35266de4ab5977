// What the layers of this folder have in common.
#pragma once

#include "ops/layer.h"

namespace tidl {

// A layer that copies elements of its first input, as its other inputs direct. Those are int64 sizes or indices.
class Mover : public Layer {
 public:
  bool needs_value(size_t input) const override { return input > 0; }

 protected:
  Mover(const LayerSource& source, size_t index_inputs, size_t optional_inputs = 0) : kernels_(source.kernels) {
    source.require_counts(1 + index_inputs, 1 + index_inputs + optional_inputs, 1);
    type_ = source.inputs[0]->format.type;
    require(source.outputs[0]->format.type == type_, "it cannot copy ", name_of(type_), " to ",
            name_of(source.outputs[0]->format.type));
    for (size_t i = 1; i <= index_inputs; ++i) {
      require(source.inputs[i]->format.type == DType::i64, "its input ", i, " must be int64");
    }
  }

  const Kernels& kernels_;
  DType type_;
};

// The elements of an int64 input that the layer needs_value() of.
inline std::span<const int64_t> values_of(const Operand& operand) {
  require(operand.value || operand.count() == 0, "its sizes are not known before the run");
  return {static_cast<const int64_t*>(operand.value), static_cast<size_t>(operand.count())};
}

inline void require_axis(int64_t axis, const Shape& shape) {
  if (axis >= std::ssize(shape)) fail("the shape ", describe(shape), " has no axis ", axis);
}

// Refuses indices that miss an axis of that size. Negative ones count from its end.
inline void require_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("the index ", index, " is out of range for an axis of size ", size);
}
inline int64_t from_start(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

// Calls visit(T{}) with the C++ type of the elements.
template <class Visit>
auto with_type(DType type, const Visit& visit) {
  if (type == DType::u8) return visit(uint8_t{});
  if (type == DType::i8) return visit(int8_t{});
  if (type == DType::i16) return visit(int16_t{});
  if (type == DType::i32) return visit(int32_t{});
  if (type == DType::i64) return visit(int64_t{});
  return visit(float{});
}

}  // namespace tidl
