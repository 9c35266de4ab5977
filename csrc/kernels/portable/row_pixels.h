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
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    store(target + i, to_float(load(first + i)) * a + to_float(load(second + i)) * b);
  }
  for (; i < count; ++i) target[i] = first[i] * first_weight + second[i] * second_weight;
  *reinterpret_cast<StoredPixel*>(target + count) = Pixel{};  // Leftovers in unused lanes might be slow numbers.
}

inline Pixel pixel_at(const float* source) { return *reinterpret_cast<const StoredPixel*>(source); }

[[gnu::always_inline]] inline Pixel blended(const float* source, const PixelTaps& taps) {
  return pixel_at(source + taps.first) * taps.first_weight + pixel_at(source + taps.second) * taps.second_weight;
}

template <int kChannels>
[[gnu::always_inline]] inline Pixel add_columns(Pixel sum, Pixel values, const Pixel* columns) {
#pragma GCC unroll 4
  for (int channel = 0; channel < kChannels; ++channel) sum += values[channel] * columns[channel];
  return sum;
}

// `mix` is a copy, since the stores may alias anything else.
template <class Colour>
[[gnu::always_inline]] inline void each_pixel(const PixelMix mix, float* target, const Colour& colour) {
  const Pixel low = Pixel{} + mix.low, high = Pixel{} + mix.high;
#pragma GCC unroll 2
  for (int64_t i = 0; i < mix.count; ++i, target += mix.output_channels) {
    Pixel value = colour(blended(mix.sources[0], mix.taps[0][i]), i);
    value = value > low ? value : low;
    *reinterpret_cast<StoredPixel*>(target) = value < high ? value : high;
  }
}

template <int kFirst, int kSecond = 0>
void mix_sources(const PixelMix& mix, float* target) {
  const Pixel bias = pixel_at(mix.bias), columns[] = {pixel_at(mix.columns[0]), pixel_at(mix.columns[1]),
                                                      pixel_at(mix.columns[2]), pixel_at(mix.columns[3])};
  each_pixel(mix, target, [&, source = mix.sources[1], taps = mix.taps[1]](Pixel first, int64_t i) {
    const Pixel sum = add_columns<kFirst>(bias, first, columns);
    return kSecond ? add_columns<kSecond>(sum, blended(source, taps[i]), columns + kFirst) : sum;
  });
}

// Whether the matrix only copies three channels, so that its sums would change nothing.
inline bool only_copies(const PixelMix& mix, bool reversed) {
  bool copies = mix.channels[0] == 3 && mix.output_channels == 3;
  for (int i = 0; i < 9; ++i) {
    copies &= mix.columns[i / 3][i % 3] == (i / 3 == (reversed ? 2 - i % 3 : i % 3)) && mix.bias[i % 3] == 0;
  }
  return copies;
}

inline void mix_pixels(const PixelMix& mix, float* target) {
  if (only_copies(mix, false)) return each_pixel(mix, target, [](Pixel x, int64_t) { return x; });
  if (only_copies(mix, true))
    return each_pixel(mix, target, [](Pixel x, int64_t) { return Pixel{x[2], x[1], x[0], x[3]}; });
  if (mix.channels[1]) return mix_sources<1, 2>(mix, target);
  if (mix.channels[0] == 1) return mix_sources<1>(mix, target);
  if (mix.channels[0] == 2) return mix_sources<2>(mix, target);
  if (mix.channels[0] == 3) return mix_sources<3>(mix, target);
  mix_sources<4>(mix, target);
}

}  // namespace tidl::TIDL_FAMILY::pixels
