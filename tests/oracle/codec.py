"""Stored codes to floats and back, and the float32 operations that NumPy lacks."""

import numpy as np

F32 = np.float32


@np.errstate(all="ignore")
def fma(a, b, c):
    """a * b + c in float32, rounded once."""
    a, b, c = (np.asarray(x, F32).astype(np.float64) for x in (a, b, c))
    product = a * b  # exact
    total = np.asarray(product + c)
    shifted = total - product
    error = (product - (total - shifted)) + (c - shifted)
    # Rounding the double to odd keeps the second rounding, to float32, from meeting a false tie.
    inexact_and_even = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, error)), total).astype(F32)


def minimum(a, b):
    """The kernels' min: the second argument wins ties and NaN."""
    return np.where(a < b, a, b).astype(F32)


def maximum(a, b):
    """The kernels' max: the second argument wins ties and NaN."""
    return np.where(a > b, a, b).astype(F32)


def _parameters(quantization):
    scales, zero_points = quantization.scales.astype(F32), quantization.zero_points.astype(F32)
    return (scales, zero_points) if scales.size > 1 else (scales[0], zero_points[0])


@np.errstate(all="ignore")
def load(stored, quantization=None):
    """The floats that a layer computes with."""
    values = np.asarray(stored).astype(F32)
    if quantization is None:
        return values
    scales, zero_points = _parameters(quantization)
    return np.asarray((values - zero_points) * scales)


@np.errstate(all="ignore")
def store(values, quantization=None):
    """What a layer leaves in memory: codes, or floats with one fixed NaN."""
    values = np.asarray(values, F32)
    if quantization is None:
        return np.where(np.isnan(values), F32(np.nan), values)
    scales, zero_points = _parameters(quantization)
    limits = np.iinfo(quantization.dtype)
    codes = minimum(maximum(fma(values, F32(1) / scales, zero_points), limits.min), limits.max)
    return np.asarray(np.rint(codes)).astype(quantization.dtype)
