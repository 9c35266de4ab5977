// Rows of an image of bytes. A pixel fits in four lanes, so these kernels use that width on every CPU.
#pragma once

#include "kernels/row.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY::pixels {

using Pixel [[gnu::vector_size(16)]] = float;
using StoredPixel [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;

inline void blend_bytes(const uint8_t* first, const uint8_t* second, float first_weight, float second_weight,
                        int64_t count, float* target) {
  const F32 a = splat(first_weight), b = splat(second_weight);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(target + i, to_float(load(first + i)) * a + to_float(load(second + i)) * b);
  }
  for (; i < count; ++i) target[i] = first[i] * first_weight + second[i] * second_weight;
}

inline Pixel pixel_at(const float* source) { return *reinterpret_cast<const StoredPixel*>(source); }

template <int kChannels>
[[gnu::always_inline]] inline Pixel add_source(Pixel sum, const float* source, const PixelTaps& taps,
                                               const Pixel* columns) {
  if constexpr (kChannels == 1) {
    return sum + (source[taps.first] * taps.first_weight + source[taps.second] * taps.second_weight) * columns[0];
  } else {
    const Pixel blend =
        pixel_at(source + taps.first) * taps.first_weight + pixel_at(source + taps.second) * taps.second_weight;
#pragma GCC unroll 4
    for (int channel = 0; channel < kChannels; ++channel) sum += blend[channel] * columns[channel];
    return sum;
  }
}

template <int kFirst, int kSecond = 0>
void mix_sources(const PixelMix& mix, float* target) {
  const PixelMix own = mix;  // The stores may alias anything else.
  const Pixel columns[] = {pixel_at(own.columns[0]), pixel_at(own.columns[1]), pixel_at(own.columns[2]),
                           pixel_at(own.columns[3])};
  const Pixel bias = pixel_at(own.bias), low = Pixel{} + own.low, high = Pixel{} + own.high;
  for (int64_t i = 0; i < own.count; ++i, target += own.output_channels) {
    Pixel sum = add_source<kFirst>(bias, own.sources[0], own.taps[0][i], columns);
    if constexpr (kSecond > 0) sum = add_source<kSecond>(sum, own.sources[1], own.taps[1][i], columns + kFirst);
    sum = sum > low ? sum : low;
    *reinterpret_cast<StoredPixel*>(target) = sum < high ? sum : high;
  }
}

inline void mix_pixels(const PixelMix& mix, float* target) {
  if (mix.channels[1]) return mix_sources<1, 2>(mix, target);
  if (mix.channels[0] == 1) return mix_sources<1>(mix, target);
  if (mix.channels[0] == 2) return mix_sources<2>(mix, target);
  if (mix.channels[0] == 3) return mix_sources<3>(mix, target);
  mix_sources<4>(mix, target);
}

}  // namespace tidl::TIDL_FAMILY::pixels
