"""Gives one convolution its integer weights, scales and bias."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf, spotrs

from ..ir import FLOAT, Layer, Quantization
from .rounding import round_weights
from .schemes import (
    BYTES,
    Scheme,
    choose_steps,
    deepest_bound,
    multiplies_wide,
    relieve_sets,
    set_numbers,
    suits_winograd,
    tap_shape,
)
from .settings import Settings
from .windows import folded_weights

LONGEST_FILTER = 4608  # the covariance of a longer one takes too long to factor
LEAST_DAMPING = 0.01
SAMPLE_DAMPING = 0.25  # times the inputs for each sampled window
FRAME_DAMPING = 0.1  # divided by the frames
MOST_DAMPING = 4.0  # past this, the samples say too little
FEWEST_CORRECTING_FRAMES = 4
BIAS_DOUBT = 8  # with so few windows, or with one frame, half of the mean error is corrected


class Samples(NamedTuple):
    """The same windows in both networks, in steps of the input: [groups, windows, weights of a filter], by frame."""

    exact: np.ndarray
    rounded: np.ndarray
    # Each frame's mean window. A sample's would not do: an error in a bias is the same at every pixel, so it harms far
    # more than noise of its size.
    exact_means: np.ndarray
    rounded_means: np.ndarray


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
    weights = _by_input(folded_weights(layer, form), groups)
    target, order, feedback = weights, np.arange(weights.shape[1]), None
    if samples and settings.compensate_rounding and (factored := _factor(samples)):
        factors, rising = factored
        target = weights + _correction(weights, samples, factors, rising)
        order, feedback = rising[::-1], factors[:, ::-1, ::-1] / np.einsum("gii->gi", factors)[:, ::-1, None]

    filters = np.ascontiguousarray(target.transpose(0, 2, 1)).reshape(shape)
    steps = choose_steps(filters, scheme, feedback is not None)[0].astype(FLOAT)
    filters = filters / steps.reshape(-1, 1, 1, 1)
    aims = relieve_sets(filters, scheme.depth) if scheme.depth else filters
    sets = set_numbers(shape, scheme.depth)[order] if scheme.depth else None
    codes = np.empty(weights.shape, FLOAT)
    codes[:, order] = round_weights(
        _by_input(filters, groups).take(order, axis=1),
        _by_input(aims, groups).take(order, axis=1),
        scheme.limit,
        feedback,
        sets,
    )

    if samples and settings.correct_bias:
        windows, frames = samples.exact.shape[1], samples.exact_means.shape[1]
        sums = (samples.rounded_means @ codes) * steps.reshape(groups, 1, -1)
        gap = (samples.exact_means @ weights - sums).mean(axis=1, dtype=np.float64)
        trust = 1 / (1 + BIAS_DOUBT / windows + 1 / frames**2)
        layer.attributes["bias"] = (layer.attributes["bias"] + trust * gap.ravel()).astype(FLOAT)
    _store(layer, codes.transpose(0, 2, 1).reshape(shape), steps, scheme, form)


def _by_input(filters: np.ndarray, groups: int) -> np.ndarray:
    """As [groups, inputs, filters]."""
    return np.ascontiguousarray(filters.reshape(groups, len(filters) // groups, -1).transpose(0, 2, 1))


def _centred(windows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Part of the mean stays in: the bias will absorb these frames' mean, but other frames have another."""
    return windows - np.float32(1 - (means.shape[1] + 1) ** -0.5) * means.mean(axis=1, keepdims=True)


def _factor(samples: Samples) -> tuple[np.ndarray, np.ndarray] | None:
    """The upper Cholesky factors of the damped covariances, and the order of the inputs in them."""
    _, windows, inputs = samples.rounded.shape
    damping = LEAST_DAMPING + SAMPLE_DAMPING * inputs / windows + FRAME_DAMPING / samples.rounded_means.shape[1]
    if damping > MOST_DAMPING or inputs > LONGEST_FILTER:
        return None
    codes = _centred(samples.rounded, samples.rounded_means)
    covariances = codes.transpose(0, 2, 1) @ codes
    energy = np.einsum("gii->gi", covariances)  # a view
    # The factor's first input is rounded last, when no other can make up for it, so that is the weakest.
    rising = np.argsort(energy.sum(axis=0), kind="stable")
    energy += damping * (energy + energy.mean(axis=1, keepdims=True)) / 2 + windows / 12
    factors = covariances.take(rising, axis=1).take(rising, axis=2)
    # LAPACK reads the transpose, and so leaves the lower factor's transpose in place.
    failures = [spotrf(matrix.T, lower=True, overwrite_a=True)[1] for matrix in factors]
    return None if any(failures) else (factors, rising)


def _correction(weights: np.ndarray, samples: Samples, factors: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """The change of weights that undoes what earlier layers did to the signal, as far as it holds on other frames.

    Errors are regressed on the exact input. On the rounded one, least squares would also damp weak signals to
    suppress white noise, which later layers average out anyway.
    """
    if samples.exact_means.shape[1] < FEWEST_CORRECTING_FRAMES:
        return np.zeros_like(weights)
    exact = _centred(samples.exact, samples.exact_means)
    misses = (exact - _centred(samples.rounded, samples.rounded_means)) @ weights
    halves = np.array_split(exact, 2, axis=1), np.array_split(misses, 2, axis=1)
    pulls = np.concatenate([x.transpose(0, 2, 1) @ y for x, y in zip(*halves, strict=True)], axis=2)[:, rising]
    changes = np.array([spotrs(factor.T, pull, lower=True)[0] for factor, pull in zip(factors, pulls, strict=True)])
    (first_pull, second_pull), (first, second) = np.split(pulls, 2, axis=2), np.split(changes, 2, axis=2)
    # What the two halves of the frames agree on, as a share of all that they ask for.
    agreed = 4 * np.sum(first_pull * second, dtype=np.float64)
    asked = np.sum((first_pull + second_pull) * (first + second), dtype=np.float64)
    if not 0 < agreed <= asked < np.inf:
        return np.zeros_like(weights)
    return (first + second)[:, np.argsort(rising)] * np.float32((agreed / asked) ** 2)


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
