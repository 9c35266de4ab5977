// The vector operations that portable kernels are written in, here one lane wide. This file is their definition:
// every other vec.h must give these results in each lane. Operators, comparisons and `?:` work on all of them.
#pragma once

#include <cstdint>

namespace tidl::scalar {

constexpr int kLanes = 1;
constexpr int kRegisters = 16;
using F32 = float;
using I32 = int32_t;
using U32 = uint32_t;  // For sums that may wrap.

inline F32 splat(float value) { return value; }
inline I32 splat(int32_t value) { return value; }

inline F32 load(const float* source) { return *source; }
inline I32 load(const int32_t* source) { return *source; }
inline I32 load(const int16_t* source) { return *source; }
inline I32 load(const uint8_t* source) { return *source; }
// Two codes to a lane, as 16-bit numbers.
inline I32 load_as_shorts(const uint8_t* source) { return source[0] | source[1] << 16; }

// The narrow stores take values that fit.
inline void store(float* target, F32 value) { *target = value; }
inline void store(int32_t* target, I32 value) { *target = value; }
inline void store(int16_t* target, I32 value) { *target = static_cast<int16_t>(value); }
inline void store(uint8_t* target, I32 value) { *target = static_cast<uint8_t>(value); }

// Rounds once, as IEEE 754 defines it for every platform.
inline F32 fma(F32 a, F32 b, F32 c) { return __builtin_fmaf(a, b, c); }
// The second argument wins ties and NaN.
inline F32 min(F32 a, F32 b) { return a < b ? a : b; }
inline F32 max(F32 a, F32 b) { return a > b ? a : b; }
inline F32 sqrt(F32 value) { return __builtin_sqrtf(value); }
inline F32 floor(F32 value) { return __builtin_floorf(value); }
inline F32 round_to_even(F32 value) { return __builtin_rintf(value); }

inline F32 to_float(I32 value) { return static_cast<float>(value); }
// Rounds to even. The value must fit.
inline I32 to_int(F32 value) { return static_cast<int32_t>(__builtin_rintf(value)); }
inline I32 bits_of(F32 value) { return __builtin_bit_cast(I32, value); }
inline F32 from_bits(I32 bits) { return __builtin_bit_cast(F32, bits); }

// max and min for a bound that is neither zero nor NaN, which some CPUs do faster. NaN stays NaN.
inline F32 at_least(F32 value, float bound) { return max(bound, value); }
inline F32 at_most(F32 value, float bound) { return min(bound, value); }

// The first `count` lanes, 1 to kLanes, without touching the memory behind them. The other lanes load as 0.
inline F32 load_first(const float* source, int /*count*/) { return *source; }
inline void store_first(float* target, F32 value, int /*count*/) { *target = value; }

// Stores the nearest code, ties to even; NaN becomes the lowest. The second form packs neighbouring vectors.
inline void store_rounded(uint8_t* target, F32 value) { store(target, to_int(min(max(value, 0.0f), 255.0f))); }
inline void store_rounded(int16_t* target, F32 value) { store(target, to_int(min(max(value, -32768.0f), 32767.0f))); }
template <class Code>
void store_rounded(Code* target, const F32 (&values)[4]) {
  for (int i = 0; i < 4; ++i) store_rounded(target + i, values[i]);
}

}  // namespace tidl::scalar
