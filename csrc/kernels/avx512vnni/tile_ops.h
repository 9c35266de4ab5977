// scalar/tile_ops.h for AVX-512, and the multiplications that x86/ needs. A vector is one panel.
#pragma once

#include "vec.h"

namespace tidl::avx512vnni {

constexpr int kTileVectors = 4;  // Six rows then take 24 of the 32 registers; the weights and the input take 5.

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
  return pack_bytes(to_int(a), to_int(b), to_int(c), to_int(d));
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

// Byte i * kSpacing of each lane is that lane's channel of pixel i. The other bytes are 0.
template <int kCount, int kSpacing>
[[gnu::always_inline]] inline I32 place_bytes(const uint8_t* const* pixels) {
  constexpr uint64_t kFirstBytes = 0x1111111111111111;
  const __m512i channels = __m512i(I32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101);
  __m512i lanes = _mm512_maskz_shuffle_epi8(kFirstBytes, load_four_times(pixels[0]), channels);
#pragma GCC unroll 3
  for (int i = 1; i < kCount; ++i) {
    lanes = _mm512_mask_shuffle_epi8(lanes, kFirstBytes << i * kSpacing, load_four_times(pixels[i]), channels);
  }
  return I32(lanes);
}

template <int kCount>
[[gnu::always_inline]] inline void gather_bytes(const uint8_t* const* pixels, I32 (&lanes)[1]) {
  lanes[0] = place_bytes<kCount, 1>(pixels);
}

[[gnu::always_inline]] inline void interleave(const uint8_t* a, const uint8_t* b, I32 (&pairs)[1]) {
  const uint8_t* const pixels[] = {a, b};
  pairs[0] = place_bytes<2, 2>(pixels);
}

[[gnu::always_inline]] inline void interleave(const int16_t* a, const int16_t* b, I32 (&pairs)[1]) {
  const auto half = [](const int16_t* source) {
    return _mm512_castsi256_si512(_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source)));
  };
  const I32 order = I32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (32 << 16);
  pairs[0] = I32(_mm512_permutex2var_epi16(half(a), __m512i(order), half(b)));
}

}  // namespace tidl::avx512vnni

#include "kernels/x86/dot_pairs.h"
