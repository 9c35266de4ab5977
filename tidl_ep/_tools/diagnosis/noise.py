"""Measures of how far a fixed-point tensor is from its float original."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..._compiler.graph.ir import FLOAT, Tensor
from ..._compiler.target.accuracy import EXACT_DB

BINS = 32

_HISTOGRAM_SAMPLES = 5_000
_PIECE = 1 << 15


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
        expected, actual = expected.ravel(), actual.ravel()
        for piece in pieces(expected.size):
            if not self._add_ordinary(expected[piece], actual[piece]):
                self._add_any(expected[piece], actual[piece])

    @np.errstate(all="ignore")
    def _add_ordinary(self, expected: np.ndarray, actual: np.ndarray) -> bool:
        """In float32, if the sums show that it was enough."""
        if not expected.dtype == actual.dtype == FLOAT:
            return False
        error = actual - expected
        signal, noise, largest = float(expected @ expected), float(error @ error), float(np.abs(error).max())
        if not (1e-20 < signal < 1e30 and (largest == 0 or 1e-20 < noise < 1e30)):
            return False
        self.signal, self.noise, self.largest = self.signal + signal, self.noise + noise, max(self.largest, largest)
        return True

    def _add_any(self, expected: np.ndarray, actual: np.ndarray) -> None:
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


def pieces(count: int, unit: int = 1) -> Iterator[slice]:
    """Whole units that stay in the cache. NumPy takes several times as long over a whole tensor, pass after pass."""
    step = _piece_size(unit)
    return (slice(start, start + step) for start in range(0, count, step))


def _piece_size(unit: int) -> int:
    return unit * max(1, _PIECE // unit)


class Codec:
    """Converts pieces of a tensor that start at its first channel. Floats stay as they are."""

    def __init__(self, tensor: Tensor) -> None:
        self._format = format_ = tensor.quantization
        self.period = format_.scales.size if format_ else 1
        if format_:  # repeated, since broadcasting along a short axis is slow
            repeats = _piece_size(self.period) // self.period
            self._scales = np.tile(format_.scales, repeats)
            self._zero_points = np.tile(format_.zero_points.astype(FLOAT), repeats)

    def values(self, stored: np.ndarray) -> np.ndarray:
        if self._format is None:
            return stored
        values = stored.astype(FLOAT)
        values -= self._zero_points[: stored.size]
        values *= self._scales[: stored.size]
        return values

    @np.errstate(all="ignore")
    def store(self, values: np.ndarray, target: np.ndarray) -> int:
        """As the engine would. Returns how many values the range cuts off."""
        if self._format is None:
            target[:] = values
            return 0
        limits, clipped = np.iinfo(self._format.dtype), 0
        codes = np.rint(values / self._scales[: values.size])
        codes += self._zero_points[: values.size]
        if np.isnan(highest := codes.max()):
            return self.store(np.nan_to_num(values), target)
        if highest > limits.max or codes.min() < limits.min:
            kept = codes.clip(limits.min, limits.max)
            clipped, codes = int(np.count_nonzero(kept != codes)), kept
        target[:] = codes
        return clipped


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
