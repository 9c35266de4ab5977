"""The engine's own transcendental functions, operation by operation. They take and give float32 arrays."""

import numpy as np
from oracle.codec import F32, fma, maximum, minimum

quiet = np.errstate(all="ignore")

LOG2E = F32(1.442695)
LN2_HIGH, LN2_LOW = F32(0.693359375), F32(-2.1219444e-4)
ROUNDER = F32(12582912 + 127)
EXP2_COARSE = (1, 0.6931242, 0.24024096, 0.05590651, 0.00958297)
EXP2 = (1, 0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269406)
TWICE_EXP = (2, 1.9999994, 0.99998296, 0.33335298, 0.083796314, 0.01657924)
EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646)
ERF = (-1.1283792, -0.63661516, -0.10282924, 0.01937993, -0.00030921286, -0.0011614645, 0.00034351958, -3.482074e-05)
GELU = (-1, -1.1511576, -0.45882452, -0.05344231, 0.00816521, -0.0008199598, 4.5225766e-05, -1e-06)
LOG = (2, 0.66666776, 0.39977577, 0.29871064)
ATAN = (1, -0.33332464, 0.19975623, -0.14050458, 0.09995672, -0.060612738, 0.025037475, -0.004910403)
TURNS_PER_RADIAN = (0x28BE60D, 0xB939105, 0x4A7F09D, 0x5F47D4D, 0x377036D, 0x8A5664F, 0x10E4107)  # 28 bits at a time


def _bounded(x, low, high):
    return minimum(F32(high), maximum(F32(low), x))


def _polynomial(x, coefficients):
    total = F32(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _power_of_two(rounded):
    return np.asarray(np.asarray(rounded).view(np.uint32) << np.uint32(23)).view(F32)


def _reduce(x):
    rounded = fma(x, LOG2E, ROUNDER - F32(1))
    n = rounded - (ROUNDER - F32(1))
    return _power_of_two(rounded), fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))


def _one_plus_exp_of_minus(x, coefficients):
    x = _bounded(x, -88.7, 30)
    rounded = fma(x, -LOG2E, ROUNDER)
    return fma(_polynomial(fma(x, -LOG2E, ROUNDER - rounded), coefficients), _power_of_two(rounded), 1)


def _split(x):
    """The mantissa between the roots of 1/2 and 2, and the exponent."""
    mantissa, exponent = np.frexp(x)
    low = mantissa < F32(0.70710677)
    return np.where(low, mantissa + mantissa, mantissa), (exponent - low).astype(F32)


def _taylor(x, divisors):
    total = 1.0
    for divisor in divisors[::-1]:
        total = 1 + total * (x * (1 / divisor))
    return total


def _sine(x, phase):
    turns = phase
    for index, piece in enumerate(TURNS_PER_RADIAN):
        product = np.asarray(x, np.float64) * (piece * 2.0 ** (-28 * (index + 1)))
        turns = turns + (product - np.rint(product))
    turns = turns - np.rint(turns)
    halves = np.rint(2 * turns)
    angle = (turns - 0.5 * halves) * (2 * np.pi)
    series = _taylor(-(angle * angle), [2 * k * (2 * k + 1) for k in range(1, 7)])
    return np.asarray((1 - 2 * halves * halves) * angle * series).astype(F32)


@quiet
def exp(x):
    half_scale, rest = _reduce(_bounded(x, -87.4, 89))
    return half_scale * _polynomial(rest, TWICE_EXP)


@quiet
def expm1(x):
    half_scale, rest = _reduce(_bounded(x, -20, 89))
    half = fma(half_scale, fma(rest * rest, _polynomial(rest, EXPM1), rest), half_scale - F32(0.5))
    return np.copysign(half + half, x)


@quiet
def sigmoid(x):
    return F32(1) / _one_plus_exp_of_minus(x, EXP2)


@quiet
def silu(x):
    return maximum(F32(-88.7), x) / _one_plus_exp_of_minus(x, EXP2_COARSE)


@quiet
def tanh(x):
    grown = expm1(minimum(F32(20), np.abs(x + x)))
    return np.copysign(grown / (grown + F32(2)), x)


@quiet
def erf(x):
    a = minimum(F32(4.2), np.abs(x))
    return np.copysign(expm1(a * _polynomial(a, ERF)), x)


@quiet
def gelu(x):
    a = minimum(F32(14), np.abs(x))
    exponent = maximum(F32(-127), _polynomial(a, GELU))
    rounded = exponent + ROUNDER
    tail = _polynomial(exponent - (rounded - ROUNDER), EXP2_COARSE) * a
    return fma(-tail, _power_of_two(rounded), maximum(F32(0), x))


@quiet
def log(x):
    mantissa, exponent = _split(x)
    s = (mantissa - F32(1)) / (mantissa + F32(1))
    finite = fma(exponent, LN2_HIGH, fma(s, _polynomial(s * s, LOG), exponent * LN2_LOW))
    return np.where((x > 0) & (x < np.inf), finite, np.log(x))


@quiet
def log1p(x):
    total = x + F32(1)
    return np.where((total == 1) | (total == np.inf), x, log(total) * (x / (total - F32(1))))


@quiet
def atan(x):
    a = np.abs(x)
    z = np.where(a > 1, F32(1) / a, a)
    angle = z * _polynomial(z * z, ATAN)
    return np.copysign(np.where(a > 1, F32(np.pi / 2) - angle, angle), x)


@quiet
def sin(x):
    return np.where(x == 0, x, _sine(x, 0))


@quiet
def cos(x):
    return _sine(x, 0.25)


@quiet
def power(x, y):
    ln2, (x, y) = 0.6931471805599453, np.broadcast_arrays(x, y)
    mantissa, exponent = (part.astype(np.float64) for part in _split(np.abs(x)))
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for k in range(15, 0, -2):
        series = series * (s * s) + 2 / ln2 / k
    t = np.clip(y * (exponent + s * series), -200, 200)
    size = np.ldexp(_taylor((t - np.rint(t)) * ln2, range(1, 11)), np.rint(t).astype(int)).astype(F32)
    # C's pow settles the sign, and the cases whose result is exact by definition.
    standard = np.power(x.astype(np.float64), y.astype(np.float64))
    ordinary = np.isfinite(x) & np.isfinite(y) & (x != 0) & ~np.isnan(standard)
    return np.where(ordinary, np.copysign(size, standard), standard).astype(F32)
