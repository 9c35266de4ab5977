// What tiled/ needs of a family beyond its vec.h. This file is the definition.
#pragma once

#include "vec.h"

namespace tidl::scalar {

constexpr int kTileVectors = 16;  // The width of the widest tile.

// Tells the compiler not to spill this value here.
inline void keep_in_register(I32& /*value*/) {}
inline I32 low_halves(I32 value) { return value & 0xffff; }
// min, for a bound that is a number. NaN becomes the bound.
inline F32 lower_to(F32 value, F32 bound) { return min(value, bound); }

// The bytes of one vector. A narrow tile cuts them into kParts equal parts, one for each row.
struct Codes {
  uint8_t bytes[4];
};

// Rounds to even, and saturates. The values are not NaN, and below 2^31.
inline Codes pack_codes(F32 a, F32 b, F32 c, F32 d) {
  Codes codes;
  store_rounded(codes.bytes, {a, b, c, d});
  return codes;
}

// The same bytes in every part.
template <int kParts>
Codes load_codes(const uint8_t* source) {
  Codes codes;
  for (int i = 0; i < 4; ++i) codes.bytes[i] = source[i % (4 / kParts)];
  return codes;
}

inline Codes raise_to(Codes codes, Codes lows) {
  for (int i = 0; i < 4; ++i) codes.bytes[i] = codes.bytes[i] > lows.bytes[i] ? codes.bytes[i] : lows.bytes[i];
  return codes;
}

// Stores up to `count` codes of one part, and touches nothing behind them.
template <int kParts>
void store_codes(uint8_t* target, Codes codes, int part, int count) {
  for (int i = 0; i < 4 / kParts && i < count; ++i) target[i] = codes.bytes[part * 4 / kParts + i];
}

}  // namespace tidl::scalar
