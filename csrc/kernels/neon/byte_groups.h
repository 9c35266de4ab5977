// Groups for tiled/depthwise_band.h, by dot product. `kDot` multiplies codes that have been flipped by the centre.
#pragma once

#include "kernels/tiled/depthwise_band.h"

namespace tidl::TIDL_FAMILY {

template <I32 (*kDot)(I32 sums, I32 codes, I32 weights)>
struct ByteGroups {
  using Input = uint8_t;
  static constexpr int kGroup = 4;
  static constexpr int vectors(int) { return 2; }

  template <int kCount>
  [[gnu::always_inline]] static void gather(const Input* const* pixels, I32 (&lanes)[2]) {
    const auto pairs = [&](int first) {
      const auto pixel = [&](int i) { return vld1q_u8(pixels[i < kCount ? i : kCount - 1]); };
      return vreinterpretq_u16_u8(vzip1q_u8(pixel(first), pixel(first + 1)) ^ kFamily.packing.centre);
    };
    const uint16x8_t upper = pairs(0), lower = kCount > 2 ? pairs(2) : upper;
    lanes[0] = I32(vzip1q_u16(upper, lower));
    lanes[1] = I32(vzip2q_u16(upper, lower));
  }

  [[gnu::always_inline]] static void multiply(I32& sums, I32 earlier, I32 lanes, I32 weights) {
    sums = kDot(earlier, lanes, weights);
  }
  [[gnu::always_inline]] static void multiply(I32& sums, I32 earlier, I32 lanes, const int32_t* weights) {
    sums = kDot(earlier, lanes, load(weights));
  }
};

}  // namespace tidl::TIDL_FAMILY
