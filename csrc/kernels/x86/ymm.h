// What the families with 256-bit vectors share of their tile_ops.h.
#pragma once

#include "kernels/avx2/vec.h"

namespace tidl::TIDL_FAMILY {

inline __m256i load_bits(const void* source) { return _mm256_loadu_si256(static_cast<const __m256i_u*>(source)); }
inline __m256i load_twice(const void* source) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i_u*>(source)));
}
inline const __m256i_u& in_memory(const int32_t* source) { return *reinterpret_cast<const __m256i_u*>(source); }

[[gnu::always_inline]] inline void keep_in_register(I32& value) { asm volatile("" : "+x"(value)); }
inline I32 low_halves(I32 value) { return I32(_mm256_blend_epi16(__m256i(value), _mm256_setzero_si256(), 0xaa)); }
inline F32 lower_to(F32 value, F32 bound) { return min(value, bound); }

using Codes = __m256i;

// A value too far below zero converts to the lowest integer, which packing then saturates like any other.
[[gnu::always_inline]] inline Codes pack_codes(F32 a, F32 b, F32 c, F32 d) {
  const auto shorts = [](F32 x, F32 y) { return _mm256_packs_epi32(__m256i(to_int(x)), __m256i(to_int(y))); };
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  return _mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts(a, b), shorts(c, d)), order);
}

template <int kParts>
Codes load_codes(const uint8_t* source) {
  return kParts == 1   ? load_bits(source)
         : kParts == 2 ? load_twice(source)
                       : _mm256_broadcastq_epi64(_mm_loadu_si64(source));
}

inline Codes raise_to(Codes codes, Codes lows) { return _mm256_max_epu8(codes, lows); }

// Strips of three and four vectors have more than 16 codes.
template <int kParts>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, Codes all, int part, int count) {
  if constexpr (kParts == 1) {
    if (count == 32) return _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(target), all);
    store_codes<2>(target, all, 0, 16);
    return store_codes<4>(target + 16, all, 2, count - 16);
  }
  __m128i codes = 2 * part < kParts ? _mm256_castsi256_si128(all) : _mm256_extracti128_si256(all, 1);
  if (kParts == 4 && part % 2) codes = _mm_unpackhi_epi64(codes, codes);
  if (kParts == 2 && count == 16) return _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), codes);
  if (count & 8) {
    _mm_storeu_si64(target, codes);
    if (kParts == 4) return;
    codes = _mm_unpackhi_epi64(codes, codes);
  }
  if (count & 4) {
    _mm_storeu_si32(target + (count & 8), codes);
    codes = _mm_srli_epi64(codes, 32);
  }
  if (count & 2) {
    _mm_storeu_si16(target + (count & 12), codes);
    codes = _mm_srli_epi64(codes, 16);
  }
  if (count & 1) target[count - 1] = static_cast<uint8_t>(_mm_cvtsi128_si32(codes));
}

// A panel of two pixels as 16-bit pairs, so that one multiplication serves two taps of a depthwise filter.
template <int kVectors>
[[gnu::always_inline]] inline void interleave(const uint8_t* a, const uint8_t* b, I32 (&pairs)[kVectors]) {
  // Each half of a register holds the same 16 bytes, and widens its own half of them.
  const __m256i widen = _mm256_setr_epi8(0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1,  //
                                         8, -1, 9, -1, 10, -1, 11, -1, 12, -1, 13, -1, 14, -1, 15, -1);
  const __m256i first = load_twice(a), second = load_twice(b);
  pairs[0] = I32(_mm256_shuffle_epi8(_mm256_unpacklo_epi8(first, second), widen));
  if constexpr (kVectors == 2) pairs[1] = I32(_mm256_shuffle_epi8(_mm256_unpackhi_epi8(first, second), widen));
}

template <int kVectors>
[[gnu::always_inline]] inline void interleave(const int16_t* a, const int16_t* b, I32 (&pairs)[kVectors]) {
  const __m256i first = load_bits(a), second = load_bits(b);
  const __m256i low = _mm256_unpacklo_epi16(first, second), high = _mm256_unpackhi_epi16(first, second);
  pairs[0] = I32(_mm256_inserti128_si256(low, _mm256_castsi256_si128(high), 1));
  if constexpr (kVectors == 2) pairs[1] = I32(_mm256_permute2x128_si256(low, high, 0x31));
}

// A panel of up to four pixels, as one byte of each in every lane.
template <int kCount, int kVectors>
[[gnu::always_inline]] inline void gather_bytes(const uint8_t* const* pixels, I32 (&lanes)[kVectors]) {
  if constexpr (kCount == 1) {
    for (int v = 0; v < kVectors; ++v) lanes[v] = load(pixels[0] + v * kLanes);
  } else {
    const auto both = [&](int i) {
      const auto half = [&](int at) {
        return _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(pixels[at % kCount]));
      };
      return _mm256_inserti128_si256(_mm256_castsi128_si256(half(i)), half(i + 2), 1);
    };
    // Each half of a register gets four channels of every pixel, and then transposes them.
    const __m256i even = both(0), odd = both(1), words = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    const __m256i bytes = _mm256_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15,  //
                                           0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const auto order = [&](__m256i eight) {
      return I32(_mm256_shuffle_epi8(_mm256_permutevar8x32_epi32(eight, words), bytes));
    };
    lanes[0] = order(_mm256_unpacklo_epi64(even, odd));
    if constexpr (kVectors == 2) lanes[1] = order(_mm256_unpackhi_epi64(even, odd));
  }
}

}  // namespace tidl::TIDL_FAMILY
