// Four vectors that go through each operation together. A polynomial is one long chain of dependent instructions, and
// even an out-of-order core looks too short a way ahead to overlap several of them by itself.
#pragma once

#include "vec.h"

#define TIDL_INLINE [[gnu::always_inline]] inline

namespace tidl::TIDL_FAMILY {

constexpr int kQuadLanes = 4 * kLanes;

struct Quad {
  F32 parts[4];

  Quad() = default;
  TIDL_INLINE Quad(F32 all) : parts{all, all, all, all} {}
  TIDL_INLINE Quad(F32 a, F32 b, F32 c, F32 d) : parts{a, b, c, d} {}
};

// Applies a function of vectors to each part.
template <class Function, class... Quads>
TIDL_INLINE Quad each(Function function, const Quads&... quads) {
  return {function(quads.parts[0]...), function(quads.parts[1]...), function(quads.parts[2]...),
          function(quads.parts[3]...)};
}

TIDL_INLINE Quad operator+(const Quad& a, const Quad& b) {
  return each([](F32 x, F32 y) { return x + y; }, a, b);
}
TIDL_INLINE Quad operator-(const Quad& a, const Quad& b) {
  return each([](F32 x, F32 y) { return x - y; }, a, b);
}
TIDL_INLINE Quad operator*(const Quad& a, const Quad& b) {
  return each([](F32 x, F32 y) { return x * y; }, a, b);
}
TIDL_INLINE Quad operator/(const Quad& a, const Quad& b) {
  return each([](F32 x, F32 y) { return x / y; }, a, b);
}
TIDL_INLINE Quad operator-(const Quad& a) {
  return each([](F32 x) { return -x; }, a);
}
TIDL_INLINE Quad fma(const Quad& a, const Quad& b, const Quad& c) {
  return each([](F32 x, F32 y, F32 z) { return fma(x, y, z); }, a, b, c);
}
TIDL_INLINE Quad max(const Quad& a, const Quad& b) {
  return each([](F32 x, F32 y) { return max(x, y); }, a, b);
}
TIDL_INLINE Quad at_least(const Quad& a, float bound) {
  return each([=](F32 x) { return at_least(x, bound); }, a);
}
TIDL_INLINE Quad at_most(const Quad& a, float bound) {
  return each([=](F32 x) { return at_most(x, bound); }, a);
}

// 2^n from the float n + 127 + 1.5 * 2^23, whose low bits are its exponent field. It is 0 for n = -127 and infinity for
// n = 128.
TIDL_INLINE F32 power_of_two(F32 rounded) { return from_bits(I32(U32(bits_of(rounded)) << 23)); }
TIDL_INLINE Quad power_of_two(const Quad& rounded) {
  return each([](F32 part) { return power_of_two(part); }, rounded);
}

TIDL_INLINE Quad load_quad(const float* source) {
  return {load(source), load(source + kLanes), load(source + 2 * kLanes), load(source + 3 * kLanes)};
}
TIDL_INLINE void store(float* target, const Quad& quad) {
  for (int i = 0; i < 4; ++i) store(target + i * kLanes, quad.parts[i]);
}

}  // namespace tidl::TIDL_FAMILY
