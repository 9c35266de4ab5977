// scalar/tile_ops.h for AVX-512, and the multiplications that x86/ needs. A vector is one panel.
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
inline void store(int32_t* target, I32 value) { _mm512_storeu_si512(target, __m512i(value)); }

inline F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
inline F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }
inline I32 to_int(F32 value) { return I32(_mm512_cvtps_epi32(value)); }

inline I32 dot_bytes(I32 sums, I32 input, I32 weights) {
  return I32(_mm512_dpbusd_epi32(__m512i(sums), __m512i(input), __m512i(weights)));
}
inline I32 dot_shorts(I32 sums, I32 input, I32 weights) {
  return I32(_mm512_dpwssd_epi32(__m512i(sums), __m512i(input), __m512i(weights)));
}

inline void keep_in_register(I32&) {}
inline I32 low_halves(I32 value) { return value & 0xffff; }
inline F32 lower_to(F32 value, F32 bound) { return _mm512_min_ps(value, bound); }

using Codes = __m512i;

[[gnu::always_inline]] inline Codes pack_codes(F32 a, F32 b, F32 c, F32 d) {
  const auto shorts = [](F32 x, F32 y) { return _mm512_packs_epi32(__m512i(to_int(x)), __m512i(to_int(y))); };
  // Packing works within quarters of a register, which leaves groups of four codes transposed.
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return _mm512_permutexvar_epi32(__m512i(order), _mm512_packus_epi16(shorts(a, b), shorts(c, d)));
}

inline __m512i load_four_times(const void* source) {
  return _mm512_broadcast_i32x4(_mm_loadu_si128(static_cast<const __m128i_u*>(source)));
}

template <int kParts>
Codes load_codes(const uint8_t* source) {
  if (kParts == 2) return _mm512_broadcast_i64x4(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source)));
  return kParts == 1 ? _mm512_loadu_si512(source) : load_four_times(source);
}

inline Codes raise_to(Codes codes, Codes lows) { return _mm512_max_epu8(codes, lows); }

template <int kParts>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, Codes codes, int part, int count) {
  const uint64_t mask = ~uint64_t{0} >> (64 - count);
  const bool whole = __builtin_constant_p(count) && count == 64 / kParts;
  if constexpr (kParts == 1) {
    whole ? _mm512_storeu_si512(target, codes) : _mm512_mask_storeu_epi8(target, mask, codes);
  } else if constexpr (kParts == 2) {
    const __m256i half = part ? _mm512_extracti64x4_epi64(codes, 1) : _mm512_castsi512_si256(codes);
    whole ? _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target), half)
          : _mm256_mask_storeu_epi8(target, static_cast<uint32_t>(mask), half);
  } else {
    const __m128i quarter = part == 0   ? _mm512_castsi512_si128(codes)
                            : part == 1 ? _mm512_extracti32x4_epi32(codes, 1)
                            : part == 2 ? _mm512_extracti32x4_epi32(codes, 2)
                                        : _mm512_extracti32x4_epi32(codes, 3);
    whole ? _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), quarter)
          : _mm_mask_storeu_epi8(target, static_cast<uint16_t>(mask), quarter);
  }
}

}  // namespace tidl::avx512vnni
