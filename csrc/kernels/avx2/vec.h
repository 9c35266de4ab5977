// scalar/vec.h, eight lanes wide.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace tidl::avx2 {

constexpr int kLanes = 8;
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

}  // namespace tidl::avx2
