// scalar/tile_ops.h for AVX-VNNI, and the multiplications that x86/ needs.
#pragma once

#include "kernels/x86/ymm.h"

namespace tidl::avxvnni {

constexpr int kTileVectors = 2;  // Six rows then take 12 of the 16 registers; the weights and the input take 3.

inline I32 dot_bytes(I32 sums, I32 input, I32 weights) {
  return I32(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(input), __m256i(weights)));
}
inline I32 dot_shorts(I32 sums, I32 input, I32 weights) {
  return I32(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(input), __m256i(weights)));
}

}  // namespace tidl::avxvnni

#include "kernels/x86/dot_pairs.h"
