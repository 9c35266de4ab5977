// Included ahead of the VNNI kernels when they are built for a CPU that has only AVX2. SIMDe stands in for the
// intrinsics, except for the few that Debian's release of it lacks.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>

namespace emulated {

inline simde__m512i widen_bytes(__m128i bytes) {
  const __m256i halves[] = {_mm256_cvtepu8_epi32(bytes), _mm256_cvtepu8_epi32(_mm_unpackhi_epi64(bytes, bytes))};
  return simde_mm512_loadu_si512(halves);
}

inline simde__m512i bytes_as_shorts(__m256i bytes) {
  const __m256i halves[] = {_mm256_cvtepu8_epi16(_mm256_castsi256_si128(bytes)),
                            _mm256_cvtepu8_epi16(_mm256_extracti128_si256(bytes, 1))};
  return simde_mm512_loadu_si512(halves);
}

inline simde__m512i widen_shorts(__m256i shorts) {
  const __m256i halves[] = {_mm256_cvtepi16_epi32(_mm256_castsi256_si128(shorts)),
                            _mm256_cvtepi16_epi32(_mm256_extracti128_si256(shorts, 1))};
  return simde_mm512_loadu_si512(halves);
}

inline __m128i low_bytes(simde__m512i lanes) {
  uint8_t bytes[64], low[16];
  __builtin_memcpy(bytes, &lanes, sizeof bytes);
  for (int i = 0; i < 16; ++i) low[i] = bytes[4 * i];
  return _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(low));
}

inline simde__m512 load_floats(uint16_t mask, const float* source) {
  simde__m512 values = {};
  for (int i = 0; i < 16; ++i) values[i] = mask >> i & 1 ? source[i] : 0;
  return values;
}

inline void store_floats(float* target, uint16_t mask, simde__m512 values) {
  for (int i = 0; i < 16; ++i) {
    if (mask >> i & 1) target[i] = values[i];
  }
}

inline simde__m512i round_to_int(simde__m512 values) {
  const float* lanes = reinterpret_cast<const float*>(&values);
  const __m256i halves[] = {_mm256_cvtps_epi32(_mm256_loadu_ps(lanes)), _mm256_cvtps_epi32(_mm256_loadu_ps(lanes + 8))};
  return simde_mm512_loadu_si512(halves);
}

template <class Vector>
void store_masked(void* target, uint64_t mask, Vector bytes) {
  for (unsigned i = 0; i < sizeof bytes; ++i) {
    if (mask >> i & 1) static_cast<uint8_t*>(target)[i] = reinterpret_cast<const uint8_t*>(&bytes)[i];
  }
}

}  // namespace emulated

#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm_mask_storeu_epi8
#undef _mm256_mask_storeu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm512_cvtepu8_epi16 emulated::bytes_as_shorts
#define _mm512_cvtepu8_epi32 emulated::widen_bytes
#define _mm512_cvtepi16_epi32 emulated::widen_shorts
#define _mm512_cvtepi32_epi8 emulated::low_bytes
#define _mm512_maskz_loadu_ps emulated::load_floats
#define _mm512_mask_storeu_ps emulated::store_floats
#define _mm512_cvtps_epi32 emulated::round_to_int
#define _mm_mask_storeu_epi8 emulated::store_masked
#define _mm256_mask_storeu_epi8 emulated::store_masked
#define _mm512_mask_storeu_epi8 emulated::store_masked
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
