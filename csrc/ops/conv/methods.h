// The ways to compute a convolution. They give the same sums, so the choice is free; choice.h makes it.
#pragma once

#include "ops/conv/epilogue.h"

namespace tidl::conv {

// A way to compute the sums, with the weights packed for it. The filter and the kernels must outlive it.
class Method {
 public:
  virtual ~Method() = default;
  // What its kernels take off each input code before they multiply it.
  virtual int centre() const { return 0; }
  // `shared` holds what the caller has already taken of the shared scratch.
  virtual Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
                      ScratchLayout shared) const = 0;
};

std::unique_ptr<Method> make_direct(const Filter& filter, const Array& weights, const Limits& limits,
                                    const Kernels& kernels);
std::unique_ptr<Method> make_depthwise(const Filter& filter, const Array& weights, const Kernels& kernels);
std::unique_ptr<Method> make_depthwise_bands(const Filter& filter, const Array& weights, DType operands,
                                             const Kernels& kernels);
std::unique_ptr<Method> make_winograd(const Filter& filter, const Array& weights, int tile, const Kernels& kernels);

// The size of the parts when `total` is cut evenly into multiples of `unit`, none above `limit` unless `unit` is.
constexpr int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  const int64_t units = divide_up(total, unit), most = limit > unit ? limit / unit : 1;
  return divide_up(units, divide_up(units, most)) * unit;
}

// Takes one digit off a task's number, and gives the start and the size of that part of `total`.
constexpr std::pair<int64_t, int64_t> take_part(int64_t& task, int64_t total, int64_t part) {
  const int64_t parts = divide_up(total, part), first = task % parts * part;
  task /= parts;
  return {first, first + part < total ? part : total - first};
}

}  // namespace tidl::conv
