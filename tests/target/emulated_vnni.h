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

#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtps_epi32
#undef _mm_mask_storeu_epi8
#undef _mm256_mask_storeu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm512_cvtepu8_epi32 emulated::widen_bytes
#define _mm512_cvtps_epi32 emulated::round_to_int
#define _mm_mask_storeu_epi8 emulated::store_masked
#define _mm256_mask_storeu_epi8 emulated::store_masked
#define _mm512_mask_storeu_epi8 emulated::store_masked
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
