// What tiled/ needs of NEON.
#pragma once

#include "kernels/conv.h"
#include "kernels/neon/vec.h"

namespace tidl::TIDL_FAMILY {

constexpr int kTileVectors = 4;

inline F32 at_most(F32 value, F32 bound) { return vminnmq_f32(value, bound); }

template <int kVectors>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, const I32 (&row)[kVectors], const uint8_t* lows,
                                               int count) {
  uint8x16_t codes = vqmovun_high_s16(vqmovun_s16(pack(row[0], row[1])), pack(row[kVectors - 2], row[kVectors - 1]));
  if (lows) codes = vmaxq_u8(codes, vld1q_u8(lows));
  if (count == kPanel) return vst1q_u8(target, codes);
  uint64_t bits = vgetq_lane_u64(vreinterpretq_u64_u8(codes), 0);
  if (count >= 8) {
    __builtin_memcpy(target, &bits, 8);
    bits = vgetq_lane_u64(vreinterpretq_u64_u8(codes), 1);
  }
  for (int i = count & 8; i < count; ++i, bits >>= 8) target[i] = static_cast<uint8_t>(bits);
}

}  // namespace tidl::TIDL_FAMILY
