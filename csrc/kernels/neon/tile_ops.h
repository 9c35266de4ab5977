// scalar/tile_ops.h for NEON.
#pragma once

#include "kernels/neon/vec.h"

namespace tidl::TIDL_FAMILY {

constexpr int kTileVectors = 4;

inline void keep_in_register(I32&) {}
inline I32 low_halves(I32 value) { return value & 0xffff; }
inline F32 lower_to(F32 value, F32 bound) { return vminnmq_f32(value, bound); }

using Codes = uint8x16_t;

[[gnu::always_inline]] inline Codes pack_codes(F32 a, F32 b, F32 c, F32 d) {
  return vqmovun_high_s16(vqmovun_s16(pack(to_int(a), to_int(b))), pack(to_int(c), to_int(d)));
}

template <int kParts>
Codes load_codes(const uint8_t* source) {
  return kParts == 1 ? vld1q_u8(source) : vcombine_u8(vld1_u8(source), vld1_u8(source));
}

inline Codes raise_to(Codes codes, Codes lows) { return vmaxq_u8(codes, lows); }

template <int kParts>
[[gnu::always_inline]] inline void store_codes(uint8_t* target, Codes codes, int part, int count) {
  if (kParts == 1 && count == 16) return vst1q_u8(target, codes);
  const uint64x2_t halves = vreinterpretq_u64_u8(codes);
  uint64_t bits = part ? halves[1] : halves[0];
  if (count >= 8) {
    __builtin_memcpy(target, &bits, 8);
    if (kParts == 2) return;
    bits = halves[1];
  }
  uint8_t* rest = target + (count & 8);
  if (count & 4) __builtin_memcpy(rest, &bits, 4), rest += 4, bits >>= 32;
  if (count & 2) __builtin_memcpy(rest, &bits, 2), rest += 2, bits >>= 16;
  if (count & 1) *rest = static_cast<uint8_t>(bits);
}

}  // namespace tidl::TIDL_FAMILY
