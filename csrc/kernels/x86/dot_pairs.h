// The multiplications of avx2/tile_ops.h, for a family that has dot_shorts. Its tile_ops.h ends with this file.
#pragma once

namespace tidl::TIDL_FAMILY {

inline I32 as_vector(I32 vector) { return vector; }
inline I32 as_vector(const int32_t* vector) { return load(vector); }
[[gnu::always_inline]] inline void continue_pairs(I32& sums, I32 earlier, I32 a, auto b) {
  sums = dot_shorts(earlier, a, as_vector(b));
}
[[gnu::always_inline]] inline void add_pairs(I32& sums, I32 a, auto b) { continue_pairs(sums, sums, a, b); }

}  // namespace tidl::TIDL_FAMILY
