"""The ways to hold a convolution's weights, and the scales that suit each.

A depth of d lets the fast kernels add d words of products in 16 bits. In each tap, input channels fall into blocks of
4d, and each block into two sets by bit 1 of the channel number. A set's positive weights sum to at most 128, and so do
its negative.
"""

from typing import NamedTuple

import numpy as np

from .... import _engine
from ...graph.ir import Layer, Quantization

DEPTHS = (1, 2, 4)  # the format allows 8, which is hardly faster on AVX2
SET_LIMIT = 128
SUM_LIMIT = 65535  # of a filter's magnitudes, so that 16-bit inputs cannot overflow 32 bits
FEWEST_DENSE_CHANNELS = 4  # a word, which the 8-bit kernels take at once
SHRINKS = 0.97 ** np.arange(20, dtype=np.float32)
HALVINGS = np.array([1, 0.5], np.float32)
LARGEST_LOADS = 32  # of a filter, which are all that a shrink can clip


class Scheme(NamedTuple):
    bits: int
    depth: int = 0
    summable: bool = False  # whether each filter keeps to SUM_LIMIT
    power_of_two: bool = False  # each filter's scale, for hardware that can only shift

    @property
    def limit(self) -> int:
        return 2 ** (self.bits - 1) - 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int8 if self.bits <= 8 else np.int16)


BYTES = Scheme(8)
WIDE_DENSE = Scheme(13)  # wider ones make the kernel carry out of 32 bits too often
SUMMABLE_DENSE = Scheme(12, summable=True)  # never carries, but a long filter gets fewer bits
WIDE_DEPTHWISE = Scheme(16, summable=True)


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
    """On a large image, where the 8-bit product needs a depth."""
    groups, strides, dilations = (layer.attributes[name] for name in ("groups", "strides", "dilations"))
    method, _ = _engine.conv_cost("avx2", layer.attributes["weights"].shape, groups, strides, dilations, (1, 256, 256))
    return method.startswith("winograd")


def set_numbers(shape: tuple[int, ...], depth: int) -> np.ndarray:
    """The set of each weight in a flattened filter."""
    channels = np.arange(shape[3])
    in_tap = channels // (4 * depth) * 2 + channels % 4 // 2
    return (np.arange(shape[1] * shape[2])[:, None] * (in_tap.max() + 1) + in_tap).ravel()


def _in_sets(weights: np.ndarray, depth: int) -> np.ndarray:
    """As [filters, blocks, words, the two sets, pairs]."""
    padded = np.pad(weights, [(0, 0)] * 3 + [(0, -weights.shape[3] % (4 * depth))])
    return padded.reshape(len(weights), -1, depth, 2, 2)


def _set_sums(blocks: np.ndarray) -> np.ndarray:
    words = np.einsum("obdx->obx", blocks.reshape(*blocks.shape[:3], 4))
    return words[..., 0::2] + words[..., 1::2]


def set_loads(weights: np.ndarray, depth: int) -> np.ndarray:
    """For each filter, every set's positive and negative sum, as magnitudes."""
    blocks = _in_sets(weights, depth)
    return np.hstack([_set_sums(np.maximum(side, 0)) for side in (blocks, -blocks)]).reshape(len(weights), -1)


def relieve_sets(weights: np.ndarray, depth: int) -> np.ndarray:
    """Shrink the weights of each set that breaks the bound, all by about the same amount. They are given as codes."""
    blocks = _in_sets(weights, depth)
    for sign in (1, -1):
        filters, block, half = np.nonzero(_set_sums(np.maximum(sign * blocks, 0)) > SET_LIMIT)
        members = np.maximum(sign * blocks[filters, block, :, half], 0)
        excess = members.sum(axis=(1, 2), keepdims=True) - SET_LIMIT
        share = excess / np.count_nonzero(members, axis=(1, 2), keepdims=True)
        blocks[filters, block, :, half] -= sign * np.minimum(members, share)
    return blocks.reshape(*weights.shape[:3], -1)[..., : weights.shape[3]]


def deepest_bound(codes: np.ndarray) -> int:
    """The largest depth that these integer weights allow."""
    weights = codes.astype(np.float32)
    return next((depth for depth in reversed(DEPTHS) if set_loads(weights, depth).max() <= SET_LIMIT), 0)


def choose_scales(weights: np.ndarray, scheme: Scheme, may_clip: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each filter's scale, and the mean squared error of a weight at that scale.

    A rare large weight or set may be clipped, where the finer scale gains more than that loses.
    """
    count = weights[0].size
    if scheme.depth:
        loads = set_loads(weights, scheme.depth) / (SET_LIMIT - 1)
    else:
        loads = np.abs(weights).reshape(len(weights), -1) / scheme.limit
    scales = loads.max(axis=1).astype(np.float64)
    if scheme.summable:
        scales = np.maximum(scales, np.abs(weights).sum(axis=(1, 2, 3)) / (SUM_LIMIT - count / 2))
    scales = np.where(scales > np.finfo(np.float32).tiny, scales, np.finfo(np.float32).tiny)
    if scheme.power_of_two:
        scales = np.exp2(np.ceil(np.log2(scales)))
    if not may_clip or scheme.bits > 8:
        return scales, scales**2 / 12
    if loads.shape[1] > LARGEST_LOADS:
        loads = np.partition(loads, -LARGEST_LOADS, axis=1)[:, -LARGEST_LOADS:]
    shrinks = HALVINGS if scheme.power_of_two else SHRINKS
    excess = np.maximum(loads / scales[:, None] - shrinks[:, None, None], 0) * scheme.limit
    # About `depth` weights of a set have one sign, and share its excess.
    errors = shrinks[:, None] ** 2 / 12 + (excess**2).sum(axis=2) / count / max(scheme.depth, 1)
    return scales * shrinks[errors.argmin(axis=0)], scales**2 * errors.min(axis=0)


def folded_weights(layer: Layer, form: Quantization) -> np.ndarray:
    """The weights that multiply the input's codes."""
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    scales = np.broadcast_to(form.scales, groups * weights.shape[3]).reshape(groups, 1, -1)
    return (weights.reshape(groups, -1, weights.shape[3]) * scales).reshape(weights.shape)
