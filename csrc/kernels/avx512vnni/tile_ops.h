// What tiled/ needs of AVX-512. A vector is one panel.
#pragma once

// GCC 12 warns of the undefined values that its own intrinsics use on purpose.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>

namespace tidl::avx512vnni {

constexpr int kLanes = 16;
constexpr int kTileVectors = 4;  // Six rows then take 24 of the 32 registers; the weights and the input take 5.
using F32 = float __attribute__((vector_size(64)));
using I32 = int32_t __attribute__((vector_size(64)));
using U32 = uint32_t __attribute__((vector_size(64)));

inline F32 splat(float value) { return _mm512_set1_ps(value); }
inline I32 splat(int32_t value) { return I32(_mm512_set1_epi32(value)); }
inline F32 load(const float* source) { return _mm512_loadu_ps(source); }
inline I32 load(const int32_t* source) { return I32(_mm512_loadu_si512(source)); }
inline I32 load(const uint8_t* source) {
  return I32(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source))));
}
inline void store(float* target, F32 value) { _mm512_storeu_ps(target, value); }

inline F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
inline F32 at_most(F32 value, F32 bound) { return _mm512_min_ps(value, bound); }
inline F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }
inline I32 to_int(F32 value) { return I32(_mm512_cvtps_epi32(value)); }

inline I32 dot_bytes(I32 sums, I32 input, I32 weights) {
  return I32(_mm512_dpbusd_epi32(__m512i(sums), __m512i(input), __m512i(weights)));
}
inline I32 dot_shorts(I32 sums, I32 input, I32 weights) {
  return I32(_mm512_dpwssd_epi32(__m512i(sums), __m512i(input), __m512i(weights)));
}

template <int kVectors>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, const I32 (&row)[kVectors], const uint8_t* lows,
                                               int count) {
  const __m512i left = _mm512_packs_epi32(__m512i(row[0]), __m512i(row[1 % kVectors]));
  const __m512i right =
      kVectors > 2 ? _mm512_packs_epi32(__m512i(row[2 % kVectors]), __m512i(row[3 % kVectors])) : left;
  // Packing works within quarters of a register, which leaves groups of four codes transposed.
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  __m512i codes = _mm512_permutexvar_epi32(__m512i(order), _mm512_packus_epi16(left, right));
  const uint64_t mask = ~uint64_t{0} >> (64 - count);
  if (lows) codes = _mm512_max_epu8(codes, _mm512_maskz_loadu_epi8(mask, lows));
  _mm512_mask_storeu_epi8(target, mask, codes);
}

}  // namespace tidl::avx512vnni
