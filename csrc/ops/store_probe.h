// Measures what storing cuts off. While a probe exists, every Codec on its thread shows it the values that it stores.
#pragma once

#include <limits>

#include "ops/codec.h"

namespace tidl {

class StoreProbe {
 public:
  StoreProbe();
  StoreProbe(const StoreProbe&) = delete;
  ~StoreProbe();

  static StoreProbe* active();
  void add(const float* values, Bounds bounds, const Block& block, const Format& format);

  float low = std::numeric_limits<float>::infinity(), high = -low;  // Without NaN.
  int64_t count = 0, nans = 0;
  int64_t beyond[2] = {};  // How many values lie below the lowest code, and above the highest.
  // Sums of squares in steps, which give each channel the weight that the quantizer gave it.
  double energy = 0, lost = 0;
};

}  // namespace tidl
