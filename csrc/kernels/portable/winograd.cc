// The input and output transforms of exact integer Winograd. ops/conv/winograd.cc has the third, and the reasoning.
#include "descriptor.h"
#include "kernels/portable/conv.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY {
namespace {

constexpr int kPanel = kFamily.packing.panel;
constexpr int kShortLanes = kLanes > 1 ? 2 * kLanes : 8;

template <class Shorts>
inline void transform_input(const Shorts (&d)[4], Shorts (&t)[4]) {
  t[0] = d[0] - d[2];
  t[1] = d[1] + d[2];
  t[2] = d[2] - d[1];
  t[3] = d[1] - d[3];
}

template <class Shorts>
inline void transform_input(const Shorts (&d)[6], Shorts (&t)[6]) {
  const Shorts even = d[4] - d[2], odd = (d[3] - d[1]) * 2;
  const Shorts far_even = d[4] - d[2] * 4, far_odd = d[3] - d[1] * 4;
  t[0] = (d[0] - d[2]) * 4 + even;
  t[1] = far_even + far_odd;
  t[2] = far_even - far_odd;
  t[3] = even + odd;
  t[4] = even - odd;
  t[5] = d[5] - d[3] - odd * 2;
}

inline void transform_output(const U32 (&m)[4], U32 (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] - m[3];
}

inline void transform_output(const U32 (&m)[6], U32 (&y)[4]) {
  const U32 near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  const U32 far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  y[0] = m[0] + near_sum + far_sum;
  y[1] = near_difference + far_difference * 2;
  y[2] = near_sum + far_sum * 4;
  y[3] = near_difference + far_difference * 8 + m[5] * 4;  // The weights' last row was left four times too small.
}

// The transforms multiply the sums by 4, or by 576 = 9 * 64. Dividing by 9 modulo 2^32 undoes any wrapping.
template <int kOutputs>
inline I32 unscale(U32 sums) {
  constexpr uint32_t kInverseOfNine = 0x38E38E39;
  return kOutputs == 2 ? I32(sums) >> 2 : I32(sums * kInverseOfNine) >> 6;
}

template <class Shorts>
inline void load_widened(const uint8_t* source, Shorts& target) {
  if constexpr (sizeof target == sizeof(I32)) {
    target = Shorts(load_as_shorts(source));
  } else {
    Shorts wide;
    for (unsigned lane = 0; lane < sizeof wide / 2; ++lane) wide[lane] = source[lane];
    target = wide;
  }
}

template <int kSize, int kChannels>
[[gnu::always_inline]] inline void transform_channels(const uint8_t* const* pixels, int64_t offset, int16_t* target,
                                                      int64_t stride) {
  using Shorts [[gnu::vector_size(2 * kChannels)]] = int16_t;
  Shorts half[kSize][kSize], line[kSize], result[kSize];
#pragma GCC unroll 6
  for (int x = 0; x < kSize; ++x) {
#pragma GCC unroll 6
    for (int y = 0; y < kSize; ++y) load_widened(pixels[y * kSize + x] + offset, line[y]);
    transform_input(line, half[x]);
  }
#pragma GCC unroll 6
  for (int y = 0; y < kSize; ++y) {
#pragma GCC unroll 6
    for (int x = 0; x < kSize; ++x) line[x] = half[x][y];
    transform_input(line, result);
#pragma GCC unroll 6
    for (int x = 0; x < kSize; ++x) {
      __builtin_memcpy(target, &result[x], sizeof(Shorts));
      asm("" : "+r"(target += stride));  // Or the compiler keeps an address for each place, and spills them.
    }
  }
}

}  // namespace

template <int kOutputs>
void winograd_input(const uint8_t* const* pixels, int64_t channels, int64_t tiles, int64_t advance, int16_t* target,
                    int64_t stride) {
  for (int64_t offset = 0; tiles > 0; --tiles, offset += advance, target += stride) {
    int64_t channel = 0;
    for (; channel + kShortLanes <= channels; channel += kShortLanes) {
      transform_channels<kOutputs + 2, kShortLanes>(pixels, offset + channel, target + channel, channels);
    }
    if constexpr (kShortLanes > kPanel) {
      if (channel < channels) {
        transform_channels<kOutputs + 2, kPanel>(pixels, offset + channel, target + channel, channels);
      }
    }
  }
}

template <int kOutputs>
void winograd_output(const int32_t* source, int64_t stride, int64_t columns, int32_t* target, int64_t pixel_pitch,
                     int64_t row_pitch) {
  constexpr int kSize = kOutputs + 2;
  for (int64_t column = 0; column < columns; column += kLanes) {
    U32 half[kSize][kOutputs], line[kSize], result[kOutputs];
    const int32_t* place = source + column;
#pragma GCC unroll 6
    for (int y = 0; y < kSize; ++y) {
#pragma GCC unroll 6
      for (int x = 0; x < kSize; ++x) {
        line[x] = U32(load(place));
        asm("" : "+r"(place += stride));
      }
      transform_output(line, half[y]);
    }
#pragma GCC unroll 4
    for (int x = 0; x < kOutputs; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < kSize; ++y) line[y] = half[y][x];
      transform_output(line, result);
      int32_t* pixel = target + x * pixel_pitch + column;
      asm("" : "+r"(pixel));
#pragma GCC unroll 6
      for (int y = 0; y < kOutputs; ++y) store(pixel + y * row_pitch, unscale<kOutputs>(result[y]));
    }
  }
}

template void winograd_input<2>(const uint8_t* const*, int64_t, int64_t, int64_t, int16_t*, int64_t);
template void winograd_input<4>(const uint8_t* const*, int64_t, int64_t, int64_t, int16_t*, int64_t);
template void winograd_output<2>(const int32_t*, int64_t, int64_t, int32_t*, int64_t, int64_t);
template void winograd_output<4>(const int32_t*, int64_t, int64_t, int32_t*, int64_t, int64_t);

}  // namespace tidl::TIDL_FAMILY
