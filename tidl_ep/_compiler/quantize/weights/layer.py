"""Gives one convolution its integer weights, scales and bias."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf

from ...graph.ir import FLOAT, Layer, Quantization
from ..formats.schemes import (
    BYTES,
    WIDE_DENSE,
    Scheme,
    choose_scales,
    deepest_bound,
    folded_weights,
    multiplies_wide,
    relieve_sets,
    set_numbers,
    suits_winograd,
    tap_shape,
)
from ..settings import Settings
from .rounding import round_weights

LONGEST_FILTER = 4608  # the covariance of a longer one takes too long to factor
LEAST_DAMPING = 0.01
SAMPLE_DAMPING = 0.25  # times the inputs for each sampled window
FRAME_DAMPING = 0.1  # divided by the frames
MOST_DAMPING = 4.0  # past this, the samples say too little
BIAS_DOUBT = 8  # with so few windows, or with one frame, half of the mean error is corrected


class Samples(NamedTuple):
    """What a layer reads, in codes of its input, as [groups, windows or frames, weights of a filter]."""

    windows: np.ndarray  # rounded
    # Each frame's mean window, rounded and exact. A sample's would not do: an error in a bias is the same at every
    # pixel, so it harms far more than noise of its size.
    means: np.ndarray
    float_means: np.ndarray
    positions: int  # how many windows the means are taken over


def keeps_prescribed_weights(layer: Layer, form: Quantization) -> bool:
    """Prescribed integers survive only where each filter reads channels of one scale."""
    return layer.prescribed_weights is not None and (len(form.scales) == 1 or layer.attributes["weights"].shape[3] == 1)


def adopt_prescribed_weights(layer: Layer, form: Quantization) -> None:
    assert layer.prescribed_weights is not None
    codes, scales = layer.prescribed_weights
    input_scales = np.repeat(form.scales, len(codes) // len(form.scales))
    scheme = BYTES if np.abs(codes.astype(np.int32)).max(initial=0) <= BYTES.limit else Scheme(16)
    _store(layer, np.maximum(codes.astype(np.int32), -scheme.limit), scales * input_scales, scheme, form)


def compensates(scheme: Scheme, settings: Settings) -> bool:
    """The rounding of wide weights is too small to be worth the work."""
    return settings.compensate_rounding and scheme.bits < WIDE_DENSE.bits


def fitting_bytes(layer: Layer) -> int:
    """About what the covariances take."""
    return (
        FLOAT.itemsize * int(layer.attributes["groups"]) * min(layer.attributes["weights"][0].size, LONGEST_FILTER) ** 2
    )


def fit_weights(layer: Layer, form: Quantization, scheme: Scheme, samples: Samples | None, settings: Settings) -> None:
    """Make the layer's sums over its quantized input as close as they can be to those of the float network."""
    shape, groups = tap_shape(layer), layer.attributes["groups"]
    filters = folded_weights(layer, form).reshape(shape)
    compensation = _compensation(samples) if samples and compensates(scheme, settings) else None
    order, feedback = compensation or (np.arange(filters[0].size), None)

    scales = choose_scales(filters, scheme, may_clip=feedback is not None)[0].astype(FLOAT)
    filters /= scales.reshape(-1, 1, 1, 1)
    weights = _by_input(filters, groups)
    aims = _by_input(relieve_sets(filters, scheme.depth), groups) if scheme.depth else weights
    sets = set_numbers(shape, scheme.depth)[order] if scheme.depth else None
    codes = np.empty_like(weights)
    codes[:, order] = round_weights(weights.take(order, axis=1), aims.take(order, axis=1), scheme.limit, feedback, sets)

    if samples and settings.correct_bias:
        gap = _common_gap(samples.float_means @ weights - samples.means @ codes) * scales
        trust = 1 / (1 + BIAS_DOUBT / samples.positions + 1 / samples.means.shape[1] ** 2)
        layer.attributes["bias"] = (layer.attributes["bias"] + trust * gap).astype(FLOAT)
    _store(layer, codes.transpose(0, 2, 1).reshape(shape), scales, scheme, form)


def _common_gap(gaps: np.ndarray) -> np.ndarray:
    """What each filter's error has in common over the frames, given as [groups, frames, filters].

    A plain mean would hand the error of one unusual frame to all others. So frames that stray count less, and a mean
    shrinks by as much as the frames' scatter can explain it.
    """
    gaps = gaps.transpose(1, 0, 2).reshape(gaps.shape[1], -1).astype(np.float64)
    strays = ((gaps - np.median(gaps, axis=0)) ** 2).mean(axis=1) + np.finfo(FLOAT).tiny
    shares = 1 / np.maximum(strays, np.median(strays))
    shares /= shares.sum()
    mean = shares @ gaps
    doubt = shares**2 @ (gaps - mean) ** 2
    return mean**3 / (mean**2 + doubt + np.finfo(FLOAT).tiny)


def _by_input(filters: np.ndarray, groups: int) -> np.ndarray:
    """As [groups, inputs, filters]."""
    return np.ascontiguousarray(filters.reshape(groups, len(filters) // groups, -1).transpose(0, 2, 1))


def _compensation(samples: Samples) -> tuple[np.ndarray, np.ndarray] | None:
    """The order in which to round the inputs, and how each makes up for those before it."""
    (_, windows, inputs), frames = samples.windows.shape, samples.means.shape[1]
    damping = LEAST_DAMPING + SAMPLE_DAMPING * inputs / windows + FRAME_DAMPING / frames
    if damping > MOST_DAMPING or inputs > LONGEST_FILTER:
        return None
    # Part of the mean stays in: the bias will absorb these frames' mean, but other frames have another.
    codes = samples.windows - np.float32(1 - (frames + 1) ** -0.5) * samples.means.mean(axis=1, keepdims=True)
    covariances = codes.transpose(0, 2, 1) @ codes
    energy = np.einsum("gii->gi", covariances)  # a view
    # The factor's first input is rounded last, when no other can make up for it, so that is the weakest.
    rising = np.argsort(energy.sum(axis=0), kind="stable")
    energy += damping * (energy + energy.mean(axis=1, keepdims=True)) / 2 + windows / 12
    factors = covariances.take(rising, axis=1).take(rising, axis=2)
    # LAPACK reads the transpose, and so leaves the lower factor's transpose in place.
    if any(spotrf(matrix.T, lower=True, overwrite_a=True)[1] for matrix in factors):
        return None
    return rising[::-1], factors[:, ::-1, ::-1] / np.einsum("gii->gi", factors)[:, ::-1, None]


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
