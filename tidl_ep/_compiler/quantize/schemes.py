"""The ways to hold a convolution's weights, and the scales that suit each.

A depth of d lets the fast kernels add d steps in 16 bits. In each tap, input channels fall into blocks of 4d, and each
block into two sets by bit 1 of the channel number. A set's positive weights sum to at most 128, and so do its negative.
"""

from typing import NamedTuple

import numpy as np

from ..ir import Layer

DEPTHS = (1, 2, 4, 8)
SET_LIMIT = 128
DEPTHWISE_SUM_LIMIT = 65535  # of a filter's magnitudes, so that 16-bit inputs cannot overflow 32 bits
FEWEST_DENSE_CHANNELS = 4  # one step of the 8-bit kernels
WINOGRAD_FEWEST_CHANNELS = 16
SHRINKS = np.linspace(1, 0.5, 11, dtype=np.float32)
LARGEST_LOADS = 32  # of a filter, which are all that a shrink can clip


class Scheme(NamedTuple):
    bits: int
    depth: int = 0

    @property
    def limit(self) -> int:
        return 2 ** (self.bits - 1) - 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int8 if self.bits <= 8 else np.int16)


BYTES = Scheme(8)
WIDE_DENSE = Scheme(13)  # wider ones make the kernel carry out of 32 bits too often
WIDE_DEPTHWISE = Scheme(16)


def is_depthwise(layer: Layer) -> bool:
    filters, _, _, channels = layer.attributes["weights"].shape
    return channels == 1 and filters == layer.attributes["groups"] > 1


def tap_shape(layer: Layer) -> tuple[int, ...]:
    """The weights' shape as the sets see it: with few channels, a whole row of taps counts as one."""
    filters, height, width, channels = shape = layer.attributes["weights"].shape
    joined = channels < FEWEST_DENSE_CHANNELS and layer.attributes["groups"] == layer.attributes["dilations"][1] == 1
    return (filters, height, 1, width * channels) if joined else shape


def multiplies_wide(layer: Layer) -> bool:
    """Whether 16-bit weights cost the layer nothing."""
    return tap_shape(layer)[3] < FEWEST_DENSE_CHANNELS


def suits_winograd(layer: Layer) -> bool:
    attributes = layer.attributes
    filters, height, width, channels = attributes["weights"].shape
    plain = attributes["groups"] == 1 and all(size == 1 for size in (*attributes["strides"], *attributes["dilations"]))
    return plain and (height, width) == (3, 3) and min(filters, channels) >= WINOGRAD_FEWEST_CHANNELS


def set_numbers(shape: tuple[int, ...], depth: int) -> np.ndarray:
    """The set of each weight in a flattened filter."""
    channels = np.arange(shape[3])
    in_tap = channels // (4 * depth) * 2 + channels % 4 // 2
    return (np.arange(shape[1] * shape[2])[:, None] * (in_tap.max() + 1) + in_tap).ravel()


def set_loads(weights: np.ndarray, depth: int) -> np.ndarray:
    """For each filter, every set's positive and negative sum, as magnitudes."""
    padded = np.pad(weights, [(0, 0)] * 3 + [(0, -weights.shape[3] % (4 * depth))])
    blocks = padded.reshape(len(weights), -1, depth, 2, 2)
    signed, total = np.einsum("obdsp->obs", blocks), np.einsum("obdsp->obs", np.abs(blocks))
    return np.concatenate([total + signed, total - signed], axis=1).reshape(len(weights), -1) / 2


def deepest_bound(codes: np.ndarray) -> int:
    """The largest depth that these integer weights allow."""
    weights = codes.astype(np.float32)
    return next((depth for depth in reversed(DEPTHS) if set_loads(weights, depth).max() <= SET_LIMIT), 0)


def choose_steps(weights: np.ndarray, scheme: Scheme, may_clip: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each filter's scale, and the mean squared error of a weight at that scale.

    A rare large weight or set may be clipped, where the finer step gains more than that loses.
    """
    count = weights[0].size
    if scheme.depth:
        loads = set_loads(weights, scheme.depth) / (SET_LIMIT - 1)
    else:
        loads = np.abs(weights).reshape(len(weights), -1) / scheme.limit
    steps = loads.max(axis=1).astype(np.float64)
    if scheme == WIDE_DEPTHWISE:
        steps = np.maximum(steps, np.abs(weights).sum(axis=(1, 2, 3)) / (DEPTHWISE_SUM_LIMIT - count / 2))
    steps = np.where(steps > np.finfo(np.float32).tiny, steps, np.finfo(np.float32).tiny)
    if not may_clip or scheme.bits > 8:
        return steps, steps**2 / 12
    if loads.shape[1] > LARGEST_LOADS:
        loads = np.partition(loads, -LARGEST_LOADS, axis=1)[:, -LARGEST_LOADS:]
    excess = np.maximum(loads / steps[:, None] - SHRINKS[:, None, None], 0) * scheme.limit
    errors = SHRINKS[:, None] ** 2 / 12 + (excess**2).sum(axis=2) / count
    return steps * SHRINKS[errors.argmin(axis=0)], steps**2 * errors.min(axis=0)
