"""Fixed-point formats: from a range to scales and zero points, and between real values and codes."""

from typing import NamedTuple

import numpy as np

from .ir import FLOAT, Quantization

NARROW = np.dtype(np.uint8)
WIDE = np.dtype(np.int16)
SMALLEST_SCALE = 2.0**-100  # its reciprocal, and its product with a weight's scale, stay normal floats


class Range(NamedTuple):
    """Bounds for each channel, or one pair for all. They enclose zero."""

    low: np.ndarray
    high: np.ndarray


def format_for(span: Range, dtype: np.dtype, symmetric: bool = False, power_of_two: bool = False) -> Quantization:
    """The finest format that covers the range and holds zero exactly. A 16-bit one is always symmetric."""
    below, above = -np.asarray(span.low, np.float64), np.asarray(span.high, np.float64)
    above = np.where(below + above > 0, above, 1.0)
    if dtype == WIDE:
        zero_points = np.zeros(above.shape)
        scales = np.maximum(below, above) / 32767
    elif symmetric:
        zero_points = np.where(below > 0, 128, 0)
        scales = np.maximum(below / 128, above / (255 - zero_points))
    else:
        # Shifting the grid by under half a step, and not stretching it, keeps normalised pixels evenly on it.
        scales = (below + above) / 255
        zero_points = np.rint(below / scales)
    scales = np.maximum(scales, SMALLEST_SCALE)
    if power_of_two:
        scales = np.exp2(np.ceil(np.log2(scales)))
    return compact_format(dtype, scales, zero_points)


def compact_format(dtype: np.dtype, scales: np.ndarray, zero_points: np.ndarray) -> Quantization:
    """A format with a single pair if all channels agree."""
    scales, zero_points = scales.astype(FLOAT), zero_points.astype(np.int32)
    count = 1 if np.all(scales == scales[0]) and np.all(zero_points == zero_points[0]) else len(scales)
    return Quantization(dtype, scales[:count], zero_points[:count])


def range_of(form: Quantization) -> Range:
    codes, scales = np.iinfo(form.dtype), form.scales.astype(np.float64)
    lowest = -codes.max if form.dtype == WIDE else codes.min
    return Range((lowest - form.zero_points) * scales, (codes.max - form.zero_points) * scales)


def codes_of(values: np.ndarray, form: Quantization) -> np.ndarray:
    """As floats."""
    limits = np.iinfo(form.dtype)
    codes = np.asarray(values / form.scales)
    np.add(np.rint(codes, out=codes), form.zero_points.astype(FLOAT), out=codes)
    return np.clip(codes, limits.min, limits.max, out=codes)


def same_format(first: Quantization | None, second: Quantization | None) -> bool:
    if first is None or second is None:
        return first is second
    same_numbers = np.array_equal(first.scales, second.scales) and np.array_equal(first.zero_points, second.zero_points)
    return first.dtype == second.dtype and same_numbers
