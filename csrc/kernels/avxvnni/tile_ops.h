// What tiled/ needs of AVX-VNNI: AVX2's vectors, and two more instructions.
#pragma once

#include "kernels/avx2/sink.h"

namespace tidl::avxvnni {

using avx2::F32, avx2::I32, avx2::U32, avx2::kLanes;
using avx2::fma, avx2::load, avx2::splat, avx2::store, avx2::to_float, avx2::to_int;

constexpr int kTileVectors = 2;  // Six rows then take 12 of the 16 registers; the weights and the input take 3.

inline I32 dot_bytes(I32 sums, I32 input, I32 weights) {
  return I32(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(input), __m256i(weights)));
}
inline I32 dot_shorts(I32 sums, I32 input, I32 weights) {
  return I32(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(input), __m256i(weights)));
}

inline F32 at_most(F32 value, F32 bound) { return avx2::min(value, bound); }

template <int kVectors>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, const I32 (&row)[kVectors], const uint8_t* lows,
                                               int count) {
  const __m256i shorts = _mm256_packs_epi32(__m256i(row[0]), __m256i(row[kVectors - 1]));
  const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
  __m128i codes = _mm_shuffle_epi32(bytes, 0xd8);
  if (lows) codes = _mm_max_epu8(codes, _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(lows)));
  avx2::store_codes(target, codes, count);
}

}  // namespace tidl::avxvnni
