"""How far a result is from float, summed over frames and given in decibels."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from .accuracy import EXACT_DB

ROUNDING_OF_ZERO = 1e-6  # what float sums in another order may leave where the reference has exactly nothing
LEAST_CHANCE = 0.01
MOST_ROWS = 4096
MOST_COLUMNS = 64
PIECE = 2**16  # elements, whose doubles stay in the cache


@dataclass
class Noise:
    """Positions where the reference is not finite, as in attention masks, are left out."""

    signal: float = 0.0
    noise: float = 0.0
    count: int = 0

    def add(self, expected: np.ndarray, actual: np.ndarray) -> None:
        if expected.shape != actual.shape:
            self._add(_energy(expected), max(_energy(expected), _energy(actual)), expected.size)
            return
        expected, actual = expected.ravel(), actual.ravel()
        for start in range(0, expected.size, PIECE):
            wanted, got = expected[start : start + PIECE].astype(np.float64), actual[start : start + PIECE]
            if not (finite := np.isfinite(wanted)).all():
                wanted, got = wanted[finite], got[finite]
            self._add(_energy(wanted), _energy(got - wanted), wanted.size)

    def add_selection(self, expected: np.ndarray, actual: np.ndarray) -> None:
        """Each row counts against the nearest of the other side."""
        ours, theirs = (
            np.nan_to_num(_rows(array, expected).astype(np.float64), posinf=0, neginf=0) for array in (expected, actual)
        )
        in_order = Noise()
        in_order.add(expected, actual)
        if ours.size and theirs.size and ours.shape[1] == theirs.shape[1] and in_order.noise:
            nearest = (_distances(ours, theirs) + _distances(theirs, ours)) / 2
            in_order.noise = min(in_order.noise, nearest)
        self._add(in_order.signal, in_order.noise, in_order.count)

    def _add(self, signal: float, noise: float, count: int) -> None:
        self.signal, self.noise, self.count = self.signal + signal, self.noise + noise, self.count + count

    def __add__(self, other: Self) -> "Noise":
        return Noise(self.signal + other.signal, self.noise + other.noise, self.count + other.count)

    @property
    def db(self) -> float:
        return _decibels(
            self.signal, self.noise if self.signal else max(self.noise - self.count * ROUNDING_OF_ZERO**2, 0)
        )


@dataclass
class Disagreement:
    """Noise flips a decision about as often as its amplitude says. So the share of labels that differ, against those
    that would by chance (at most a half), counts as an amplitude: 20 dB is 95 % agreement, and more for a sparse mask.
    """

    differing: float = 0.0
    count: int = 0
    labels: Counter[object] = field(default_factory=Counter)

    def add(self, expected: np.ndarray, actual: np.ndarray) -> None:
        same = np.count_nonzero(expected == actual) if expected.shape == actual.shape else 0
        self.count += (count := max(expected.size, actual.size))
        self.differing += count - same
        for array in (expected, actual):
            self.labels.update(
                dict(zip(*(part.tolist() for part in np.unique(array, return_counts=True)), strict=True))
            )

    def add_selection(self, expected: np.ndarray, actual: np.ndarray) -> None:
        ours, theirs = (Counter(map(tuple, _rows(array, expected).tolist())) for array in (expected, actual))
        self.count += ours.total() + theirs.total()
        self.differing += (ours - theirs).total() + (theirs - ours).total()

    def __add__(self, other: Self) -> "Disagreement":
        return Disagreement(self.differing + other.differing, self.count + other.count, self.labels + other.labels)

    @property
    def agreement(self) -> float:
        return 1 - self.differing / max(self.count, 1)

    @property
    def db(self) -> float:
        total = self.labels.total()
        chance = np.clip(1 - sum((n / total) ** 2 for n in self.labels.values()), LEAST_CHANCE, 0.5) if total else 1.0
        return _decibels(float(chance) ** 2, (1 - self.agreement) ** 2)


def _decibels(signal: float, noise: float) -> float:
    if not noise or not signal or not math.isfinite(noise):
        return -EXACT_DB if noise else EXACT_DB
    return min(max(10 * (math.log10(signal) - math.log10(noise)), -EXACT_DB), EXACT_DB)


def _energy(values: np.ndarray) -> float:
    values = np.asarray(values, np.float64)
    return float(np.nan_to_num(np.vdot(values, values), nan=np.inf))


def _rows(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A short last axis holds the fields of a row, such as a box's."""
    is_table = like.ndim > 1 and 0 < like.shape[-1] <= MOST_COLUMNS and array.shape[-1:] == like.shape[-1:]
    is_list = like.ndim == 2 and len(like) == 1 and like.shape == array.shape
    return array.reshape(-1, like.shape[-1] if is_table and not is_list else 1)


def _distances(rows: np.ndarray, others: np.ndarray) -> float:
    some = rows[:: -(-len(rows) // MOST_ROWS)]
    return float(np.sum(KDTree(others).query(some)[0] ** 2)) * len(rows) / len(some)
