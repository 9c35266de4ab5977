"""Gives one convolution its integer weights, scales and bias."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf, spotrs

from ..ir import FLOAT, Layer, Quantization
from .rounding import round_weights
from .schemes import BYTES, Scheme, choose_steps, deepest_bound, multiplies_wide, set_numbers, suits_winograd, tap_shape
from .settings import Settings
from .windows import folded_weights

LONGEST_FILTER = 4608  # the covariance of a longer one takes too long to factor
LEAST_DAMPING = 0.01
SAMPLE_DAMPING = 0.1  # times the inputs for each sampled window
FRAME_DAMPING = 0.1  # divided by the frames
MOST_DAMPING = 4.0  # past this, the samples say too little
BIAS_DOUBT = 8  # windows; with as few, half of the mean error is corrected


class Samples(NamedTuple):
    """The same windows in both networks, as [groups, windows, weights of a filter]."""

    codes: np.ndarray  # in the fixed-point network, less their zero points
    sums: np.ndarray  # what the float network makes of its own, without the bias: [groups, windows, filters]
    frames: int


def keeps_pinned_weights(layer: Layer, form: Quantization) -> bool:
    """Prescribed integers survive only where each filter reads channels of one scale."""
    return layer.pinned_weights is not None and (len(form.scales) == 1 or layer.attributes["weights"].shape[3] == 1)


def adopt_pinned_weights(layer: Layer, form: Quantization) -> None:
    assert layer.pinned_weights is not None
    codes, scales = layer.pinned_weights
    input_scales = np.repeat(form.scales, len(codes) // len(form.scales))
    scheme = BYTES if np.abs(codes.astype(np.int32)).max(initial=0) <= BYTES.limit else Scheme(16)
    _store(layer, np.maximum(codes.astype(np.int32), -scheme.limit), scales * input_scales, scheme, form)


def fit_weights(layer: Layer, form: Quantization, scheme: Scheme, samples: Samples | None, settings: Settings) -> None:
    """Make the layer's sums over its quantized input as close as they can be to those of the float network."""
    shape, groups = tap_shape(layer), layer.attributes["groups"]
    weights = folded_weights(layer, form).reshape(groups, shape[0] // groups, -1).transpose(0, 2, 1)
    order, feedback = np.arange(weights.shape[1]), None
    if samples and settings.compensate_rounding and (solved := _solve(weights, samples)):
        weights, order, feedback = solved

    steps, _ = choose_steps(weights.transpose(0, 2, 1).reshape(shape), scheme, feedback is not None)
    units = steps.astype(FLOAT).reshape(groups, 1, -1)
    sets = set_numbers(shape, scheme.depth)[order] if scheme.depth else None
    codes = np.empty_like(weights)
    codes[:, order] = round_weights(np.ascontiguousarray(weights[:, order] / units), scheme.limit, feedback, sets)

    if samples and settings.correct_bias:
        windows = samples.codes.shape[1]
        mean_sums = (samples.codes.mean(axis=1, keepdims=True, dtype=np.float64) @ codes) * units
        gap = samples.sums.mean(axis=1, keepdims=True, dtype=np.float64) - mean_sums
        layer.attributes["bias"] = (layer.attributes["bias"] + gap.ravel() * windows / (windows + BIAS_DOUBT)).astype(
            FLOAT
        )
    _store(layer, codes.transpose(0, 2, 1).reshape(shape), steps, scheme, form)


def _solve(weights: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Weights that also undo what they can of the input's error, the order to round them in, and the feedback."""
    groups, windows, inputs = samples.codes.shape
    damping = LEAST_DAMPING + SAMPLE_DAMPING * inputs / windows + FRAME_DAMPING / samples.frames
    if damping > MOST_DAMPING or inputs > LONGEST_FILTER:
        return None
    # Part of the mean stays in: the bias will absorb these frames' mean, but other frames have another.
    removed = np.float32(1 - (samples.frames + 1) ** -0.5)
    codes = samples.codes - removed * samples.codes.mean(axis=1, keepdims=True)
    misses = samples.sums - removed * samples.sums.mean(axis=1, keepdims=True) - codes @ weights
    pull = codes.transpose(0, 2, 1) @ misses
    covariance = codes.transpose(0, 2, 1) @ codes
    energy = np.einsum("gii->gi", covariance)  # a view
    # The factor's first input is rounded last, when no other can make up for it, so that is the weakest.
    rising = np.argsort(energy.sum(axis=0), kind="stable")
    energy += damping * (energy + energy.mean(axis=1, keepdims=True)) / 2 + windows / 12
    covariance, pull = covariance.take(rising, axis=1).take(rising, axis=2), pull[:, rising]
    for group in range(groups):
        # LAPACK reads the transpose, and so leaves the factor's transpose in place.
        factor, failed = spotrf(covariance[group].T, lower=True, overwrite_a=True)
        if failed:
            return None
        pull[group] = spotrs(factor, pull[group], lower=True)[0]
    refit = weights + pull[:, np.argsort(rising)]
    feedback = covariance[:, ::-1, ::-1] / np.einsum("gii->gi", covariance)[:, ::-1, None]
    return (refit, rising[::-1], feedback) if np.isfinite(refit).all() else None


def _store(layer: Layer, codes: np.ndarray, scales: np.ndarray, scheme: Scheme, form: Quantization) -> None:
    depth = scheme.depth
    if not depth and scheme.bits <= 8 and form.dtype == np.uint8 and not multiplies_wide(layer):
        # Weights that nobody bounded may keep a bound all the same.
        depth = 0 if suits_winograd(layer) else deepest_bound(codes.reshape(tap_shape(layer)))
    layer.attributes |= {
        "weights": np.ascontiguousarray(codes, scheme.dtype).reshape(layer.attributes["weights"].shape),
        "scales": np.broadcast_to(scales, len(codes)).astype(FLOAT),
        "depth": depth,
    }
