// Pooling and resizing of one row of pixels. Part of row.cc.
#pragma once

#include "kernels/row.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY::windows {

constexpr int kVectorBytes = kLanes > 4 ? 4 * kLanes : 16;

inline void accumulate(bool largest, const float* __restrict values, int64_t count, float* __restrict target) {
  if (largest) {
    for (int64_t i = 0; i < count; ++i) target[i] = values[i] > target[i] ? values[i] : target[i];
  } else {
    for (int64_t i = 0; i < count; ++i) target[i] += values[i];
  }
}

// kTaps is 0 where the count is known only at run time. The last vector overlaps the one before it.
template <class Code, int kBytes, int kTaps>
[[gnu::always_inline]] inline void largest_codes(const Code* source, int64_t stride, int64_t taps, int64_t channels,
                                                 Code* target) {
  using Vector [[gnu::vector_size(kBytes)]] = Code;
  constexpr int64_t kCodes = kBytes / sizeof(Code);
  constexpr Code kLowest = sizeof(Code) == 1 ? 0 : -32768;
  const auto one_vector = [&](int64_t channel) {
    Vector result = Vector{} + kLowest, codes;
    for (int64_t tap = 0; tap < (kTaps ? kTaps : taps); ++tap) {
      __builtin_memcpy(&codes, source + tap * stride + channel, kBytes);
      result = codes > result ? codes : result;
    }
    __builtin_memcpy(target + channel, &result, kBytes);
  };
  for (int64_t channel = 0; channel < channels - kCodes; channel += kCodes) one_vector(channel);
  one_vector(channels - kCodes);
}

template <class Code, int kBytes = kVectorBytes>
void max_of_codes(const Code* source, const WindowRow& row, Code* target) {
  const auto [windows, count, channels, source_pitch, stride, target_pitch] = row;
  if constexpr (kBytes > sizeof(Code)) {
    constexpr int kNarrower = kBytes > 16 ? kBytes / 2 : sizeof(Code);
    if (channels * sizeof(Code) < kBytes) return max_of_codes<Code, kNarrower>(source, row, target);
  }
  for (int64_t pixel = 0; pixel < count; ++pixel, target += target_pitch) {
    const Window window = windows[pixel];
    const Code* first = source + window.first * source_pitch;
    if (window.taps == 3) {
      largest_codes<Code, kBytes, 3>(first, stride, 3, channels, target);
    } else if (window.taps == 2) {
      largest_codes<Code, kBytes, 2>(first, stride, 2, channels, target);
    } else {
      largest_codes<Code, kBytes, 0>(first, stride, window.taps, channels, target);
    }
  }
}

template <bool kLargest>
inline void fold_windows(const float* source, const WindowRow& row, float weight, float* target) {
  const auto [windows, count, channels, source_pitch, stride, target_pitch] = row;
  for (int64_t pixel = 0; pixel < count; ++pixel, target += target_pitch) {
    const Window window = windows[pixel];
    const float divisor = weight * static_cast<float>(window.weight);
    const auto with_taps = [&](int32_t taps) __attribute__((always_inline)) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        const float* tap = source + window.first * source_pitch + channel;
        F32 result = splat(kLargest ? -__builtin_inff() : 0.0f);
        for (int32_t t = 0; t < taps; ++t) {
          result = kLargest ? max(load(tap + t * stride), result) : result + load(tap + t * stride);
        }
        store(target + channel, kLargest || divisor == 0 ? result : result / splat(divisor));
      }
    };
    // The common sizes are unrolled.
    window.taps == 3 ? with_taps(3) : window.taps == 2 ? with_taps(2) : with_taps(window.taps);
  }
}

inline void window_max(const float* source, const WindowRow& row, float* target) {
  fold_windows<true>(source, row, 0.0f, target);
}

template <int kTaps>
inline void interpolate_with(const float* source, const TapTable& table, int64_t channels, float* target) {
  const int64_t taps = kTaps ? kTaps : table.taps, count = table.count;
  const int32_t* indices = table.indices;
  const float* weights = table.weights;
  if (channels == 1) {
    for (int64_t pixel = 0; pixel < count; ++pixel, indices += taps, weights += taps) {
      float result = weights[0] * source[indices[0]];
      for (int64_t t = 1; t < taps; ++t) result = __builtin_fmaf(weights[t], source[indices[t]], result);
      target[pixel] = result;
    }
    return;
  }
  for (int64_t pixel = 0; pixel < count; ++pixel, indices += taps, weights += taps, target += channels) {
    // The first two taps stay in registers.
    const float *first = source + indices[0] * channels, *second = source + indices[taps > 1] * channels;
    const F32 first_weight = splat(weights[0]), second_weight = splat(weights[taps > 1]);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      F32 result = first_weight * load(first + channel);
      if (taps > 1) result = fma(second_weight, load(second + channel), result);
      for (int64_t t = 2; t < taps; ++t) {
        result = fma(splat(weights[t]), load(source + indices[t] * channels + channel), result);
      }
      store(target + channel, result);
    }
  }
}

inline void interpolate(const float* source, const TapTable& table, int64_t channels, float* target) {
  if (table.taps == 1) return interpolate_with<1>(source, table, channels, target);
  if (table.taps == 2) return interpolate_with<2>(source, table, channels, target);
  interpolate_with<0>(source, table, channels, target);
}

inline void blend(const float* const* sources, const float* weights, int64_t taps, int64_t offset, int64_t count,
                  float* __restrict target) {
  const float *first = sources[0] + offset, *second = sources[taps > 1] + offset;
  const float first_weight = weights[0], second_weight = weights[taps > 1];
  const auto stored = [](float value) { return value != value ? __builtin_nanf("") : value; };
  if (taps == 1) {
    for (int64_t i = 0; i < count; ++i) target[i] = stored(first_weight * first[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    target[i] = stored(__builtin_fmaf(second_weight, second[i], first_weight * first[i]));
  for (int64_t t = 2; t < taps; ++t) {
    const float *source = sources[t] + offset, weight = weights[t];
    for (int64_t i = 0; i < count; ++i) target[i] = stored(__builtin_fmaf(weight, source[i], target[i]));
  }
}

template <int kBytes = kVectorBytes>
void pick_pixels(const uint8_t* source, int64_t source_pitch, const TapTable& table, int64_t size, uint8_t* target,
                 int64_t target_pitch) {
  if constexpr (kBytes > 1) {
    if (size < kBytes) return pick_pixels<kBytes / 2>(source, source_pitch, table, size, target, target_pitch);
  }
  using Vector [[gnu::vector_size(kBytes), gnu::aligned(1), gnu::may_alias]] = uint8_t;
  const int32_t* indices = table.indices;
  for (int64_t pixel = 0, count = table.count; pixel < count; ++pixel, target += target_pitch) {
    const uint8_t* from = source + indices[pixel] * source_pitch;
    const auto copy = [&](int64_t i) {
      *reinterpret_cast<Vector*>(target + i) = *reinterpret_cast<const Vector*>(from + i);
    };
    for (int64_t i = 0; i < size - kBytes; i += kBytes) copy(i);
    copy(size - kBytes);
  }
}

}  // namespace tidl::TIDL_FAMILY::windows
