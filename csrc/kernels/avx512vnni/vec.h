// scalar/vec.h, sixteen lanes wide.
#pragma once

// GCC 12 warns of the undefined values that its own intrinsics use on purpose.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>

namespace tidl::avx512vnni {

constexpr int kLanes = 16;
constexpr int kRegisters = 32;
using F32 = float __attribute__((vector_size(64)));
using I32 = int32_t __attribute__((vector_size(64)));
using U32 = uint32_t __attribute__((vector_size(64)));

inline F32 splat(float value) { return _mm512_set1_ps(value); }
inline I32 splat(int32_t value) { return I32(_mm512_set1_epi32(value)); }

inline F32 load(const float* source) { return _mm512_loadu_ps(source); }
inline I32 load(const int32_t* source) { return I32(_mm512_loadu_si512(source)); }
inline I32 load(const int16_t* source) {
  return I32(_mm512_cvtepi16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source))));
}
inline I32 load(const uint8_t* source) {
  return I32(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source))));
}
inline I32 load_as_shorts(const uint8_t* source) {
  return I32(_mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source))));
}

inline void store(float* target, F32 value) { _mm512_storeu_ps(target, value); }
inline void store(int32_t* target, I32 value) { _mm512_storeu_si512(target, __m512i(value)); }
inline void store(int16_t* target, I32 value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target), _mm512_cvtsepi32_epi16(__m512i(value)));
}
inline void store(uint8_t* target, I32 value) {
  _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), _mm512_cvtepi32_epi8(__m512i(value)));
}

inline F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
inline F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
inline F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
inline F32 sqrt(F32 value) { return _mm512_sqrt_ps(value); }
inline F32 floor(F32 value) { return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEG_INF); }
inline F32 round_to_even(F32 value) { return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEAREST_INT); }

inline F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }
inline I32 to_int(F32 value) { return I32(_mm512_cvtps_epi32(value)); }
inline I32 bits_of(F32 value) { return I32(value); }
inline F32 from_bits(I32 bits) { return F32(bits); }

inline F32 at_least(F32 value, float bound) { return max(splat(bound), value); }
inline F32 at_most(F32 value, float bound) { return min(splat(bound), value); }

inline uint16_t first_lanes(int count) { return static_cast<uint16_t>((1u << count) - 1); }
inline F32 load_first(const float* source, int count) { return _mm512_maskz_loadu_ps(first_lanes(count), source); }
inline void store_first(float* target, F32 value, int count) {
  _mm512_mask_storeu_ps(target, first_lanes(count), value);
}

// Packing works within quarters of a register, which leaves groups of codes transposed.
inline __m512i pack_bytes(I32 a, I32 b, I32 c, I32 d) {
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const __m512i left = _mm512_packs_epi32(__m512i(a), __m512i(b)), right = _mm512_packs_epi32(__m512i(c), __m512i(d));
  return _mm512_permutexvar_epi32(__m512i(order), _mm512_packus_epi16(left, right));
}
inline __m512i pack_shorts(I32 a, I32 b) {
  const I32 order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return _mm512_permutexvar_epi32(__m512i(order), _mm512_packs_epi32(__m512i(a), __m512i(b)));
}

// Only the upper end needs a clamp: NaN and very negative values convert to INT_MIN, which packing saturates.
inline I32 round_for_packing(F32 value) { return to_int(at_most(value, 32767.0f)); }
inline void store_rounded(uint8_t* target, F32 value) {
  store(target, to_int(min(max(value, splat(0.0f)), splat(255.0f))));
}
inline void store_rounded(int16_t* target, F32 value) { store(target, round_for_packing(value)); }
inline void store_rounded(uint8_t* target, const F32 (&values)[4]) {
  _mm512_storeu_si512(target, pack_bytes(round_for_packing(values[0]), round_for_packing(values[1]),
                                         round_for_packing(values[2]), round_for_packing(values[3])));
}
inline void store_rounded(int16_t* target, const F32 (&values)[4]) {
  for (int i = 0; i < 4; i += 2) {
    _mm512_storeu_si512(target + i * kLanes,
                        pack_shorts(round_for_packing(values[i]), round_for_packing(values[i + 1])));
  }
}

}  // namespace tidl::avx512vnni
