// ONNX's SAME padding, for convolutions, pools and the compiler.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/memory.h"

namespace tidl {

struct Pads {
  int64_t before, after;
};

// What gives one output for each stride of the input. An odd pixel goes in front if `lower`.
inline Pads same_padding(int64_t size, int64_t extent, int64_t stride, bool lower) {
  const int64_t total = std::max<int64_t>((divide_up(size, stride) - 1) * stride + extent - size, 0);
  const int64_t before = (total + lower) / 2;
  return {before, total - before};
}

}  // namespace tidl
