// What this CPU and its operating system support. The vendor plays no part.
#pragma once

namespace tidl {

struct CpuFeatures {
  bool avx2 = false;  // With FMA.
  bool avx_vnni = false;
  bool avx512_vnni = false;  // With F, DQ, BW and VL.
  bool neon = false;
  bool neon_dot = false;
  bool neon_i8mm = false;  // With the dot product.
};

CpuFeatures cpu_features();

}  // namespace tidl
