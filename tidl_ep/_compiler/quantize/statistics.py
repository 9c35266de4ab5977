"""One float run over the frames, summarised for each channel in memory that does not grow with their number."""

from dataclasses import dataclass

import numpy as np

from ..engine import Executable
from ..ir import FLOAT, Graph, Tensor
from .running import Frame
from .settings import Progress

MOMENT_ROWS = 256  # of each frame; extremes look at all rows
RUN_LENGTH = 2048  # NumPy reduces short rows slowly, so rows are joined up to this length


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
        self.frames = 0
        self.finite = True
        self.shape: tuple[int, ...] = (0,)  # the largest seen
        self.rows = 0  # of all frames
        self._sums = np.zeros((3, channels))

    def add(self, values: np.ndarray) -> None:
        if not values.size:
            return
        self.shape = values.shape if values.size > self.size else self.shape
        rows = values.reshape(-1, self.channels)
        low, high = _extremes(rows)
        self.finite &= bool(np.isfinite(low).all() and np.isfinite(high).all())
        if not self.finite:
            return
        sample = rows
        if len(rows) > MOMENT_ROWS:
            sample = rows[np.random.default_rng(self.frames).integers(len(rows), size=MOMENT_ROWS)]
        sample = sample.astype(np.float64)
        sums = np.array([sample.sum(0), np.einsum("rc,rc->c", sample, sample), np.count_nonzero(sample, 0)])
        sums *= len(rows) / len(sample)
        sums[1] = np.maximum(sums[1], np.maximum(-low, high) ** 2)  # the sample may have missed a lone peak
        self.below.add(-low, self.frames, sums[1])
        self.above.add(high, self.frames, sums[1])
        self._sums += sums
        self.rows += len(rows)
        self.frames += 1

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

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


Statistics = dict[Tensor, Summary]


def collect_statistics(graph: Graph, frames: list[Frame], progress: Progress) -> Statistics:
    statistics = {tensor: Summary(tensor.channels or 1) for tensor in graph.tensors() if tensor.dtype == FLOAT}
    computed = set(graph.producers())

    def observe(tensor: Tensor, values: np.ndarray) -> None:
        if tensor in statistics and tensor in computed:
            statistics[tensor].add(values)

    for tensor, summary in statistics.items():
        if tensor.constant is not None:
            summary.add(tensor.constant)
    executable = Executable(graph)
    for index, frame in enumerate(frames):
        progress("Measuring ranges", index, len(frames))
        for tensor, values in zip(graph.inputs, frame, strict=True):
            if tensor in statistics:
                statistics[tensor].add(values)
        executable.run(frame, observe=observe)
    return statistics


def _extremes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, channels = rows.shape
    joined = min(count, max(1, RUN_LENGTH // channels))
    body, rest = rows[: count - count % joined].reshape(-1, joined * channels), rows[count - count % joined :]
    low = np.vstack([body.min(0).reshape(-1, channels), rest]).min(0)
    high = np.vstack([body.max(0).reshape(-1, channels), rest]).max(0)
    return low.astype(np.float64), high.astype(np.float64)
