// Transcendental functions made of IEEE 754 operations alone, so that they give the same bits everywhere.
// The templates take an F32, or a Quad, which is faster in a long loop. tests/oracle/transcendental.py restates each.
// Coefficients are minimax fits over the stated intervals unless they are Taylor's.
#pragma once

#include "kernels/portable/quad.h"

namespace tidl::TIDL_FAMILY {

constexpr float kInfinity = __builtin_inff();
constexpr float kNan = __builtin_nanf("");

TIDL_INLINE F32 abs(F32 x) { return from_bits(bits_of(x) & INT32_MAX); }
TIDL_INLINE Quad abs(const Quad& x) {
  return each([](F32 part) { return abs(part); }, x);
}
TIDL_INLINE F32 copy_sign(F32 size, F32 sign) { return from_bits(bits_of(abs(size)) | (bits_of(sign) & INT32_MIN)); }
TIDL_INLINE Quad copy_sign(const Quad& size, const Quad& sign) {
  return each([](F32 a, F32 b) { return copy_sign(a, b); }, size, sign);
}

namespace detail {

constexpr float kLog2E = 1.442695f;
constexpr float kLn2High = 0.693359375f;  // Short enough that its product with an exponent is exact.
constexpr float kLn2Low = -2.1219444e-4f;
// Adding this rounds a float to an integer n, and leaves the exponent field of 2^n in the sum's low bits.
constexpr float kRounder = 12582912.0f + 127.0f;

// Horner's rule; the constant term comes first.
template <class V, class... Higher>
TIDL_INLINE V polynomial(const V& x, float first, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(first);
  } else {
    return fma(polynomial(x, higher...), x, splat(first));
  }
}

// 2^f for |f| <= 1/2, to 3e-6.
template <class V>
TIDL_INLINE V coarse_exp2(const V& f) {
  return polynomial(f, 1.0f, 0.6931242f, 0.24024096f, 0.05590651f, 0.00958297f);
}

// x = n ln 2 + rest. Half of 2^n is still finite where e^x only just is.
template <class V>
struct Reduced {
  V half_scale;
  V rest;
};

template <class V>
TIDL_INLINE Reduced<V> reduce(const V& x) {
  const V rounded = fma(x, splat(kLog2E), splat(kRounder - 1));
  const V n = rounded - splat(kRounder - 1);
  return {power_of_two(rounded), fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x))};
}

// x = mantissa * 2^exponent, with the mantissa between the roots of 1/2 and 2. For positive, finite x.
struct Split {
  F32 mantissa;
  F32 exponent;
};

TIDL_INLINE Split split(F32 x) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const auto subnormal = x < 0x1p-126f;
  const I32 offset = bits_of(abs(subnormal ? x * 0x1p23f : x)) - kRootOfHalf;
  return {from_bits((offset & 0x7fffff) + kRootOfHalf), to_float(offset >> 23) - (subnormal ? splat(23.0f) : F32{})};
}

// The rare functions that float cannot carry work in double, in a loop without branches that the compiler vectorises.
template <class Function, class... Vectors>
TIDL_INLINE F32 in_double(Function function, Vectors... vectors) {
  struct Lanes {
    float values[kLanes];
  } result;
  [&](const auto&... lanes) {
    for (int i = 0; i < kLanes; ++i) result.values[i] = static_cast<float>(function(double{lanes.values[i]}...));
  }(__builtin_bit_cast(Lanes, vectors)...);
  return load(result.values);
}

// The first terms of e^x, or with a stride of 2 and x = -angle^2, of sin(angle) / angle.
template <int kStride, int kTerms>
TIDL_INLINE double taylor(double x) {
  double sum = 1;
#pragma GCC unroll 16
  for (int k = kTerms - 1; k > 0; --k) sum = 1 + sum * (x * (1.0 / (kStride == 1 ? k : 2 * k * (2 * k + 1))));
  return sum;
}

// sin(x + 2 pi phase). The pieces of 1 / (2 pi) have 28 bits, so each product is exact and sheds its whole turns.
TIDL_INLINE double sine(double x, double phase) {
  constexpr double kPieces[] = {0x28be60dp-28,  0xb939105p-56,  0x4a7f09dp-84, 0x5f47d4dp-112,
                                0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196};
  double turns = phase;
#pragma GCC unroll 16
  for (const double piece : kPieces) turns += x * piece - __builtin_rint(x * piece);
  turns -= __builtin_rint(turns);
  const double halves = __builtin_rint(2 * turns);
  const double angle = (turns - 0.5 * halves) * 6.283185307179586;
  return (1 - 2 * (halves * halves)) * angle * taylor<2, 7>(-(angle * angle));
}

}  // namespace detail

// Results below 2^-125.5 are 0, which keeps slow subnormals out of a softmax.
template <class V>
TIDL_INLINE V exp(const V& x) {
  const auto [half_scale, rest] = detail::reduce(at_most(at_least(x, -87.4f), 89.0f));
  return half_scale * detail::polynomial(rest, 2.0f, 1.9999994f, 0.99998296f, 0.33335298f, 0.083796314f, 0.01657924f);
}

template <class V>
TIDL_INLINE V expm1(const V& x) {
  const auto [half_scale, rest] = detail::reduce(at_most(at_least(x, -20.0f), 89.0f));
  const V curve = detail::polynomial(rest, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f);
  const V half = fma(half_scale, fma(rest * rest, curve, rest), half_scale - splat(0.5f));
  return copy_sign(half + half, x);
}

template <class V>
TIDL_INLINE V sigmoid(const V& x) {
  using namespace detail;
  const V bounded = at_most(at_least(x, -88.7f), 30.0f);
  const V rounded = fma(bounded, splat(-kLog2E), splat(kRounder));
  const V f = fma(bounded, splat(-kLog2E), splat(kRounder) - rounded);
  const V power = polynomial(f, 1.0f, 0.693147f, 0.24022247f, 0.055507112f, 0.009671294f, 0.0013269406f);
  return splat(1.0f) / fma(power, power_of_two(rounded), splat(1.0f));
}

template <class V>
TIDL_INLINE V silu(const V& x) {
  using namespace detail;
  const V numerator = at_least(x, -88.7f);
  const V bounded = at_most(numerator, 30.0f);
  const V rounded = fma(bounded, splat(-kLog2E), splat(kRounder));
  const V f = fma(bounded, splat(-kLog2E), splat(kRounder) - rounded);
  return numerator / fma(coarse_exp2(f), power_of_two(rounded), splat(1.0f));
}

template <class V>
TIDL_INLINE V tanh(const V& x) {
  const V grown = expm1(at_most(abs(x + x), 20.0f));
  return copy_sign(grown / (grown + splat(2.0f)), x);
}

// The polynomial is ln(erfc(a)) / a on [0, 4.2].
template <class V>
TIDL_INLINE V erf(const V& x) {
  const V a = at_most(abs(x), 4.2f);
  const V slope = detail::polynomial(a, -1.1283792f, -0.63661516f, -0.10282924f, 0.01937993f, -0.00030921286f,
                                     -0.0011614645f, 0.00034351958f, -3.482074e-05f);
  return copy_sign(expm1(a * slope), x);
}

// max(x, 0) - |x| P(-|x|), with P the normal distribution. The polynomial is log2(P(-a)) on [0, 7], and falls from
// there.
template <class V>
TIDL_INLINE V gelu(const V& x) {
  using namespace detail;
  const V a = at_most(abs(x), 14.0f);
  const V exponent = at_least(polynomial(a, -1.0f, -1.1511576f, -0.45882452f, -0.05344231f, 0.00816521f, -0.0008199598f,
                                         4.5225766e-05f, -1e-06f),
                              -127.0f);
  const V rounded = exponent + splat(kRounder);
  const V tail = coarse_exp2(exponent - (rounded - splat(kRounder))) * a;
  return fma(-tail, power_of_two(rounded), max(splat(0.0f), x));
}

// log(m) = 2 atanh(s) for s = (m - 1) / (m + 1).
TIDL_INLINE F32 log(F32 x) {
  using namespace detail;
  const auto [mantissa, exponent] = split(x);
  const F32 s = (mantissa - 1.0f) / (mantissa + 1.0f);
  const F32 series = polynomial(s * s, 2.0f, 0.66666776f, 0.39977577f, 0.29871064f);
  const F32 finite = fma(exponent, splat(kLn2High), fma(s, series, exponent * kLn2Low));
  const F32 positive = x < kInfinity ? finite : x;
  return x > 0.0f ? positive : x == 0.0f ? splat(-kInfinity) : splat(kNan);
}

// The quotient undoes the rounding of 1 + x.
TIDL_INLINE F32 log1p(F32 x) {
  const F32 sum = x + 1.0f;
  const F32 logarithm = log(sum);
  return sum == 1.0f ? x : sum == kInfinity ? x : logarithm * (x / (sum - 1.0f));
}

TIDL_INLINE F32 atan(F32 x) {
  const F32 a = abs(x);
  const F32 z = a > 1.0f ? 1.0f / a : a;
  const F32 angle = z * detail::polynomial(z * z, 1.0f, -0.33332464f, 0.19975623f, -0.14050458f, 0.09995672f,
                                           -0.060612738f, 0.025037475f, -0.004910403f);
  return copy_sign(a > 1.0f ? 1.5707964f - angle : angle, x);
}

inline F32 sin(F32 x) {
  const F32 result = detail::in_double([](double angle) { return detail::sine(angle, 0); }, x);
  return x == 0.0f ? x : result;
}

inline F32 cos(F32 x) {
  return detail::in_double([](double angle) { return detail::sine(angle, 0.25); }, x);
}

// With the special cases of C's pow.
inline F32 pow(F32 x, F32 y) {
  const F32 base = abs(x);
  const auto [mantissa, exponent] = detail::split(base);
  const F32 ordinary = detail::in_double(
      [](double m, double e, double power) {
        constexpr double kLn2 = 0.6931471805599453;
        constexpr double kRounder = 0x1.8p52 + 1023;
        const double s = (m - 1) / (m + 1);
        double series = 0;
#pragma GCC unroll 16
        for (int k = 15; k > 0; k -= 2) series = series * (s * s) + 2 / kLn2 / k;
        const double t = power * (e + s * series);
        const double bounded = __builtin_fabs(t) < 200 ? t : __builtin_copysign(200, t);
        const double rounded = bounded + kRounder;
        const double scale = __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, rounded) << 52);
        return detail::taylor<1, 11>((bounded - (rounded - kRounder)) * kLn2) * scale;
      },
      mantissa, exponent, y);
  const F32 one = splat(1.0f), zero = splat(0.0f), infinity = splat(kInfinity), nan = splat(kNan);
  F32 size = base == 1.0f ? one : ordinary;
  size = base == 0.0f ? (y < 0.0f ? infinity : zero) : size;
  size = base == kInfinity ? (y < 0.0f ? zero : infinity) : size;
  const F32 whole_power = floor(y * 0.5f) * 2.0f == y ? size : copy_sign(size, x);
  const F32 fractional_power = x < 0.0f ? (base == kInfinity ? size : nan) : size;
  const F32 result = floor(y) == y ? whole_power : fractional_power;
  return y == 0.0f ? one : x == 1.0f ? one : x != x ? nan : y != y ? nan : result;
}

}  // namespace tidl::TIDL_FAMILY
