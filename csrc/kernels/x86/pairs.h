// Groups for tiled/depthwise_band.h: two rows as 16-bit pairs. The family's tile_ops.h gives the operations.
// They serve 3x3 filters only: larger ones leave too few registers, and are quicker from paired rows.
#pragma once

#include "kernels/tiled/depthwise_band.h"

namespace tidl::TIDL_FAMILY {

template <class Code>
struct PairGroups {
  using Input = Code;
  static constexpr int kGroup = 2;
  static constexpr int vectors(int) { return kPanelVectors; }

  template <int kCount, int kVectors>
  [[gnu::always_inline]] static void gather(const Input* const* pixels, I32 (&lanes)[kVectors]) {
    if constexpr (kCount == 1) {
      TIDL_EACH(v, kVectors) lanes[v] = load(pixels[0] + v * kLanes);
    } else {
      interleave(pixels[0], pixels[1], lanes);
    }
  }

  [[gnu::always_inline]] static void multiply(I32& sums, I32 earlier, I32 lanes, auto weights) {
    continue_pairs(sums, earlier, lanes, weights);
  }
};

inline void band_of_pairs(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  (band.bytes ? depthwise_band<PairGroups<uint8_t>> : depthwise_band<PairGroups<int16_t>>)(band, upper, lower);
}

}  // namespace tidl::TIDL_FAMILY
