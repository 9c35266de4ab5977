// scalar/vec.h, four lanes wide, for Armv8.0.
#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace tidl::TIDL_FAMILY {

constexpr int kLanes = 4;
constexpr int kRegisters = 32;
using F32 = float __attribute__((vector_size(16)));
using I32 = int32_t __attribute__((vector_size(16)));
using U32 = uint32_t __attribute__((vector_size(16)));

inline F32 splat(float value) { return vdupq_n_f32(value); }
inline I32 splat(int32_t value) { return vdupq_n_s32(value); }

inline F32 load(const float* source) { return vld1q_f32(source); }
inline I32 load(const int32_t* source) { return vld1q_s32(source); }
inline I32 load(const int16_t* source) { return vmovl_s16(vld1_s16(source)); }
inline I32 load(const uint8_t* source) {
  uint32_t word;
  __builtin_memcpy(&word, source, sizeof word);
  return I32(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(word))))));
}
inline I32 load_as_shorts(const uint8_t* source) { return I32(vmovl_u8(vld1_u8(source))); }

inline void store(float* target, F32 value) { vst1q_f32(target, value); }
inline void store(int32_t* target, I32 value) { vst1q_s32(target, value); }
inline void store(int16_t* target, I32 value) { vst1_s16(target, vqmovn_s32(value)); }
inline void store(uint8_t* target, I32 value) {
  const int16x4_t halves = vqmovn_s32(value);
  const uint32_t word = vget_lane_u32(vreinterpret_u32_u8(vqmovun_s16(vcombine_s16(halves, halves))), 0);
  __builtin_memcpy(target, &word, sizeof word);
}

inline F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
// The fmin and fmax instructions have other rules for NaN and for zeros.
inline F32 min(F32 a, F32 b) { return a < b ? a : b; }
inline F32 max(F32 a, F32 b) { return a > b ? a : b; }
inline F32 sqrt(F32 value) { return vsqrtq_f32(value); }
inline F32 floor(F32 value) { return vrndmq_f32(value); }
inline F32 round_to_even(F32 value) { return vrndnq_f32(value); }

inline F32 to_float(I32 value) { return vcvtq_f32_s32(value); }
inline I32 to_int(F32 value) { return vcvtnq_s32_f32(value); }
inline I32 bits_of(F32 value) { return I32(value); }
inline F32 from_bits(I32 bits) { return F32(bits); }

inline F32 at_least(F32 value, float bound) { return vmaxq_f32(value, splat(bound)); }
inline F32 at_most(F32 value, float bound) { return vminq_f32(value, splat(bound)); }

inline F32 load_first(const float* source, int count) {
  return F32{source[0], count > 1 ? source[1] : 0, count > 2 ? source[2] : 0, count > 3 ? source[3] : 0};
}
inline void store_first(float* target, F32 value, int count) {
  target[0] = value[0];
  if (count > 1) target[1] = value[1];
  if (count > 2) target[2] = value[2];
  if (count > 3) target[3] = value[3];
}

// Conversion and narrowing saturate. NaN converts to 0, which is the lowest code only of uint8.
inline I32 round_to_int16(F32 value) { return to_int(max(value, splat(-32768.0f))); }
inline int16x8_t pack(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
inline void store_rounded(uint8_t* target, F32 value) { store(target, to_int(value)); }
inline void store_rounded(int16_t* target, F32 value) { store(target, round_to_int16(value)); }
inline void store_rounded(uint8_t* target, const F32 (&values)[4]) {
  const uint8x8_t low = vqmovun_s16(pack(to_int(values[0]), to_int(values[1])));
  vst1q_u8(target, vqmovun_high_s16(low, pack(to_int(values[2]), to_int(values[3]))));
}
inline void store_rounded(int16_t* target, const F32 (&values)[4]) {
  vst1q_s16(target, pack(round_to_int16(values[0]), round_to_int16(values[1])));
  vst1q_s16(target + 2 * kLanes, pack(round_to_int16(values[2]), round_to_int16(values[3])));
}

}  // namespace tidl::TIDL_FAMILY
