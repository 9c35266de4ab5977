"""Measures of how far a fixed-point tensor is from its float original."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..._compiler.graph.ir import Tensor
from ..._compiler.target.accuracy import EXACT_DB

BINS = 32

_HISTOGRAM_SAMPLES = 20_000


@dataclass(frozen=True)
class Histogram:
    low: float
    high: float
    counts: list[int]
    reference_counts: list[int] = field(default_factory=list)  # of the float values


@dataclass
class Noise:
    """Sums over frames. Positions where the reference is not finite, as in attention masks, are left out."""

    signal: float = 0.0
    noise: float = 0.0
    largest: float = 0.0

    def add(self, expected: np.ndarray, actual: np.ndarray) -> None:
        finite = np.isfinite(expected)
        wanted = expected[finite].astype(np.float64)
        error = np.nan_to_num(actual[finite] - wanted, nan=1e38, posinf=1e38, neginf=-1e38)
        self.signal += float(wanted @ wanted)
        self.noise += float(error @ error)
        self.largest = max(self.largest, float(np.abs(error).max(initial=0)))

    @property
    def db(self) -> float:
        if not self.noise or not self.signal:
            return -EXACT_DB if self.noise else EXACT_DB
        return round(min(10 * math.log10(self.signal / self.noise), EXACT_DB), 2)


def real_values(tensor: Tensor, stored: np.ndarray) -> np.ndarray:
    if (format_ := tensor.quantization) is None:
        return stored
    return ((stored - format_.zero_points).astype(np.float32) * format_.scales).reshape(stored.shape)


def to_codes(tensor: Tensor, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The values as the engine would store them, and how many of them its range cuts off."""
    if (format_ := tensor.quantization) is None:
        return values, 0
    limits = np.iinfo(format_.dtype)
    with np.errstate(over="ignore"):
        codes = np.rint(np.nan_to_num(values) / format_.scales) + format_.zero_points.astype(np.float32)
    kept = codes.clip(limits.min, limits.max)
    return kept.astype(format_.dtype).reshape(values.shape), int(np.count_nonzero(kept != codes))


def sample(values: np.ndarray) -> np.ndarray:
    """A few finite values for a histogram; arrays of one size are sampled at the same places."""
    chosen = values.ravel()
    if chosen.size > _HISTOGRAM_SAMPLES:
        chosen = np.random.default_rng(0).choice(chosen, _HISTOGRAM_SAMPLES)
    return chosen[np.isfinite(chosen)].astype(np.float64)


def histogram(values: np.ndarray, reference: np.ndarray | None = None) -> Histogram:
    both = values if reference is None else np.concatenate([values, reference])
    low, high = float(both.min(initial=0)), float(both.max(initial=0))

    def count(array: np.ndarray) -> list[int]:
        return np.histogram(array, BINS, (low, high))[0].tolist()

    return Histogram(low, high, count(values), [] if reference is None else count(reference))
