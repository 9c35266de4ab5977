// Interleaves a panel of two pixels as 16-bit pairs, for vpmaddwd to multiply two taps of a depthwise filter at once.
#pragma once

#include "kernels/avx2/sink.h"

namespace tidl::avx2 {

template <int kVectors>
[[gnu::always_inline]] inline void interleave(const uint8_t* a, const uint8_t* b, __m256i (&pairs)[kVectors]) {
  // Each half of a register holds the same 16 bytes, and widens its own half of them.
  const __m256i widen = _mm256_setr_epi8(0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1,  //
                                         8, -1, 9, -1, 10, -1, 11, -1, 12, -1, 13, -1, 14, -1, 15, -1);
  const __m256i first = load_twice(a), second = load_twice(b);
  pairs[0] = _mm256_shuffle_epi8(_mm256_unpacklo_epi8(first, second), widen);
  if constexpr (kVectors == 2) pairs[1] = _mm256_shuffle_epi8(_mm256_unpackhi_epi8(first, second), widen);
}

template <int kVectors>
[[gnu::always_inline]] inline void interleave(const int16_t* a, const int16_t* b, __m256i (&pairs)[kVectors]) {
  const __m256i first = load_bits(a), second = load_bits(b);
  const __m256i low = _mm256_unpacklo_epi16(first, second), high = _mm256_unpackhi_epi16(first, second);
  pairs[0] = _mm256_inserti128_si256(low, _mm256_castsi256_si128(high), 1);
  if constexpr (kVectors == 2) pairs[1] = _mm256_permute2x128_si256(low, high, 0x31);
}

}  // namespace tidl::avx2
