"""What each tensor held during calibration, summarised for each channel in memory that does not grow with frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..graph.ir import Tensor

MOMENT_ROWS = 256  # of each frame; extremes look at all rows
RUN_LENGTH = 2048  # NumPy reduces short rows slowly, so rows are joined up to this length
FAINT = 2.0**-10  # of a frame's peak
SPECIMEN_ROWS = 1024
SPECIMEN_CHANNELS = 16  # more than a few stacked images have


class Reading(NamedTuple):
    """One tensor in one frame."""

    shape: tuple[int, ...]
    rows: int
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray  # of the values, their squares, those that are not zero, and those of them that are faint
    whole: bool
    sample: np.ndarray | None

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())


@dataclass
class Peaks:
    """How far each channel reaches on one side of zero. Two frames' records allow leave-one-out validation."""

    first: np.ndarray
    second: np.ndarray  # the record among the other frames
    frame: np.ndarray  # which frame holds the first
    energy: np.ndarray  # the channel's sum of squares in that frame

    def add(self, reach: np.ndarray, frame: int, energy: np.ndarray) -> None:
        record = reach > self.first
        self.second = np.maximum(self.second, np.minimum(reach, self.first))
        self.first = np.maximum(self.first, reach)
        self.frame[record], self.energy[record] = frame, energy[record]


class Summary:
    """What one tensor held. One whose channel count may change is summarised as a single channel."""

    def __init__(self, channels: int) -> None:
        self.channels = channels
        self.below, self.above = (Peaks(*np.zeros((4, channels))) for _ in range(2))
        self.low, self.high = np.full(channels, np.inf), np.full(channels, -np.inf)
        self.frames = 0
        self.finite = True
        self.whole = True  # whether it held whole numbers alone
        self.shape: tuple[int, ...] = (0,)  # the largest seen
        self.rows = 0  # of all frames
        self.specimens = np.zeros((0, channels))  # some rows as they were, if the tensor may be an image
        self._sums = np.zeros((4, channels))

    def read(self, values: np.ndarray, seed: int = 0) -> Reading | None:
        if not values.size:
            return None
        rows = values.reshape(-1, self.channels)
        low, high = _extremes(rows)
        sample = rows
        if len(rows) > MOMENT_ROWS:
            sample = rows[np.random.default_rng(seed).integers(len(rows), size=MOMENT_ROWS)]
        sample, reach = sample.astype(np.float64), np.maximum(-low, high)
        active = np.count_nonzero(sample, 0)
        faint = active - np.count_nonzero(sample > FAINT * reach.max(), 0) if low.min() >= 0 else 0 * active
        sums = np.array([sample.sum(0), np.einsum("rc,rc->c", sample, sample), active, faint])
        sums *= len(rows) / len(sample)
        sums[1] = np.maximum(sums[1], reach**2)  # the sample may have missed a lone peak
        whole = all(np.array_equal(part, np.rint(part)) for part in (low, high, sample))
        return Reading(
            values.shape, len(rows), low, high, sums, whole, sample if self.channels <= SPECIMEN_CHANNELS else None
        )

    def add(self, reading: Reading | None) -> None:
        if reading is None:
            return
        self.shape = reading.shape if reading.rows * self.channels > self.size else self.shape
        self.finite &= reading.finite
        if not self.finite:
            return
        self.whole &= reading.whole
        self.below.add(-reading.low, self.frames, reading.sums[1])
        self.above.add(reading.high, self.frames, reading.sums[1])
        self.low, self.high = np.minimum(self.low, reading.low), np.maximum(self.high, reading.high)
        if reading.sample is not None and len(self.specimens) < SPECIMEN_ROWS:
            self.specimens = np.vstack([self.specimens, reading.sample])
        self._sums += reading.sums
        self.rows += reading.rows
        self.frames += 1

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def reach(self) -> float:
        """The largest magnitude."""
        return float(max(self.below.first.max(), self.above.first.max())) if self.finite else np.inf

    @property
    def mean_square(self) -> np.ndarray:
        return self._sums[1] / max(self.rows, 1)

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.mean_square - (self._sums[0] / max(self.rows, 1)) ** 2, 0)

    @property
    def active(self) -> np.ndarray:
        """The share of values that are not zero. Only they suffer from rounding."""
        return self._sums[2] / max(self.rows, 1)

    @property
    def faint(self) -> float:
        """For a tensor that is never negative, the share of its positive values that are far below their frame's."""
        return float(self._sums[3].sum() / max(self._sums[2].sum(), 1))


Statistics = dict[Tensor, Summary]


def _extremes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, channels = rows.shape
    joined = min(count, max(1, RUN_LENGTH // channels))
    body, rest = rows[: count - count % joined].reshape(-1, joined * channels), rows[count - count % joined :]
    low = np.vstack([body.min(0).reshape(-1, channels), rest]).min(0)
    high = np.vstack([body.max(0).reshape(-1, channels), rest]).max(0)
    return low.astype(np.float64), high.astype(np.float64)


def clipped_energy(peak: np.ndarray, energy: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The squared error of clipping each channel of a frame that has that peak and energy.

    It is known at both ends: one value is clipped just below the peak, and the frame's whole energy at zero. Between
    them, the number of values is interpolated geometrically.
    """
    excess = np.maximum(peak - limit, 0)
    peak = np.where(peak > 0, peak, 1.0)
    return excess**2 * np.maximum(energy / peak**2, 1) ** (excess / peak)
