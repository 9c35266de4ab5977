// scalar/vec.h, eight lanes wide.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace tidl::TIDL_FAMILY {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
using F32 = float __attribute__((vector_size(32)));
using I32 = int32_t __attribute__((vector_size(32)));
using U32 = uint32_t __attribute__((vector_size(32)));

inline F32 splat(float value) { return _mm256_set1_ps(value); }
inline I32 splat(int32_t value) { return I32(_mm256_set1_epi32(value)); }

inline F32 load(const float* source) { return _mm256_loadu_ps(source); }
inline I32 load(const int32_t* source) { return I32(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source))); }
inline I32 load(const int16_t* source) {
  return I32(_mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source))));
}
inline I32 load(const uint8_t* source) { return I32(_mm256_cvtepu8_epi32(_mm_loadu_si64(source))); }
inline I32 load_as_shorts(const uint8_t* source) {
  return I32(_mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source))));
}

inline __m128i narrow(I32 value) {
  return _mm_packs_epi32(_mm256_castsi256_si128(__m256i(value)), _mm256_extracti128_si256(__m256i(value), 1));
}
inline void store(float* target, F32 value) { _mm256_storeu_ps(target, value); }
inline void store(int32_t* target, I32 value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target), __m256i(value));
}
inline void store(int16_t* target, I32 value) { _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), narrow(value)); }
inline void store(uint8_t* target, I32 value) {
  _mm_storeu_si64(target, _mm_packus_epi16(narrow(value), narrow(value)));
}

inline F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
inline F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
inline F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
inline F32 sqrt(F32 value) { return _mm256_sqrt_ps(value); }
inline F32 floor(F32 value) { return _mm256_floor_ps(value); }
inline F32 round_to_even(F32 value) { return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

inline F32 to_float(I32 value) { return _mm256_cvtepi32_ps(__m256i(value)); }
inline I32 to_int(F32 value) { return I32(_mm256_cvtps_epi32(value)); }
inline I32 bits_of(F32 value) { return I32(value); }
inline F32 from_bits(I32 bits) { return F32(bits); }

inline F32 at_least(F32 value, float bound) { return max(splat(bound), value); }
inline F32 at_most(F32 value, float bound) { return min(splat(bound), value); }

inline __m256i first_lanes(int count) { return __m256i(I32{0, 1, 2, 3, 4, 5, 6, 7} < count); }
inline F32 load_first(const float* source, int count) { return _mm256_maskload_ps(source, first_lanes(count)); }
inline void store_first(float* target, F32 value, int count) { _mm256_maskstore_ps(target, first_lanes(count), value); }

// Only the upper end needs a clamp: NaN and very negative values convert to INT_MIN, which the packs saturate.
inline __m256i round_for_packing(F32 value) { return _mm256_cvtps_epi32(at_most(value, 32767.0f)); }
inline __m256i pack_rounded(F32 a, F32 b) { return _mm256_packs_epi32(round_for_packing(a), round_for_packing(b)); }
template <class Code>
void store_rounded(Code* target, F32 value) {
  store(target, I32(round_for_packing(value)));
}
inline void store_rounded(uint8_t* target, const F32 (&values)[4]) {
  const __m256i codes = _mm256_packus_epi16(pack_rounded(values[0], values[1]), pack_rounded(values[2], values[3]));
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target),
                      _mm256_permutevar8x32_epi32(codes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
inline void store_rounded(int16_t* target, const F32 (&values)[4]) {
  for (int i = 0; i < 4; i += 2) {
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target + i * kLanes),
                        _mm256_permute4x64_epi64(pack_rounded(values[i], values[i + 1]), 0xd8));
  }
}

}  // namespace tidl::TIDL_FAMILY
