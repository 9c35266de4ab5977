"""Runs a subgraph's frames in float, and keeps the statistics of every tensor."""

from functools import cached_property

import numpy as np

from ..graph.editing import copy_graph
from ..graph.engine import Executable
from ..graph.ir import FLOAT, Graph, Tensor
from ..graph.queries import expiring
from ..graph.running import Frame, as_prescribed
from ..lower.ops.detection import add_stand_ins
from .bands import band_of, saves_memory
from .prescribed import settle_prescribed
from .routes import trace_routes
from .statistics import Peaks, Reading, Summary, clipped_energy

Readings = dict[Tensor, Reading | None]

USUAL_MARGIN = 2.0  # what a range may well get on top of its frames
SCENE_MARGIN = 1.3  # by which each made-up scene may stretch a range
NOTABLE_CLIPPING = 0.03  # of a tensor's energy in one frame


class Survey:
    def __init__(self, graph: Graph, largest: Frame) -> None:
        """The graph is left as it is. `largest` is a frame in which as few tensors as possible are empty."""
        self.graph, self.needs_headroom = copy_graph(graph), graph.needs_headroom
        self.output_count = len(graph.outputs)  # any others are only measured
        add_stand_ins(self.graph)
        self._banded = saves_memory(self.graph, largest)
        self.routes = trace_routes(self.graph, self.excerpt(largest, 0))
        settle_prescribed(self.graph, self.routes)
        self.frames: list[Frame] = []  # the user's
        self.excerpts: list[Frame] = []  # the same, or a band of each
        self.scenes: list[Frame] = []  # made from those, and cut likewise
        self.statistics = {t: Summary(t.channels or 1) for t in self.graph.tensors() if t.dtype == FLOAT}
        for tensor, summary in self.statistics.items():
            if tensor.constant is not None:
                summary.add(summary.read(tensor.constant))
        self._prescribed = as_prescribed(self.graph)
        self.frame_bytes = self.executable.arena_bytes(largest)

    @cached_property
    def executable(self) -> Executable:
        return Executable(self._prescribed, any_size=self._banded)

    def finish(self) -> None:
        """Gives back the memory that whole frames took."""
        if self._banded:
            vars(self).pop("executable", None)

    @property
    def excerpt_share(self) -> float:
        """Of the frames' elements."""
        whole, part = (sum(array.size for frame in side for array in frame) for side in (self.frames, self.excerpts))
        return part / whole if whole else 1.0

    def excerpt(self, frame: Frame, number: int) -> Frame:
        return band_of(frame, number) if self._banded else frame

    @property
    def shapes(self) -> dict[Tensor, tuple[int, ...]]:
        """The largest of each real tensor."""
        return {tensor: summary.shape for tensor, summary in self.statistics.items()}

    @property
    def live_bytes(self) -> int:
        """The most that one excerpt's float tensors take at a time."""
        live = peak = 1
        for layer, expired in expiring(self.graph).items():
            live += sum(self.statistics[tensor].size for tensor in layer.outputs if tensor in self.statistics)
            peak = max(peak, live)
            live -= sum(self.statistics[t].size for t in expired if t in self.statistics and t not in self.graph.inputs)
        return max(int(FLOAT.itemsize * peak * self.excerpt_share), 1)

    def read(self, frame: Frame, number: int = 0) -> Readings:
        """Each number samples other rows."""
        readings: Readings = {}

        def observe(tensor: Tensor, values: np.ndarray) -> None:
            if tensor in self.statistics:
                readings[tensor] = self.statistics[tensor].read(values, number)

        self.executable.run(frame, observe=observe)
        return readings

    def add(self, frame: Frame, readings: Readings, is_scene: bool = False) -> None:
        kept = self.scenes if is_scene else self.excerpts
        kept.append(self.excerpt(frame, len(kept)))
        self.frames += [] if is_scene else [frame]
        for tensor, reading in readings.items():
            summary = self.statistics[tensor]
            summary.add(_tamed(reading, summary) if is_scene and reading else reading)

    def is_news(self, readings: Readings) -> bool:
        """Whether the frame shows what the others so far do not, so that the ranges cannot do without it."""
        return any(reading and _exceeds(reading, self.statistics[tensor]) for tensor, reading in readings.items())


def _reach(peaks: Peaks) -> np.ndarray:
    """Each channel's, but at least the typical one: a quiet channel gets that much room anyway."""
    return np.maximum(peaks.first, np.sqrt(np.mean(peaks.first**2)))


def _tamed(reading: Reading, summary: Summary) -> Reading | None:
    """A network may blow up on a scene that it never met. Room for all of that would coarsen every ordinary frame."""
    if not reading.finite:
        return None
    lowest, highest = -SCENE_MARGIN * _reach(summary.below), SCENE_MARGIN * _reach(summary.above)
    low, high = np.clip([reading.low, reading.high], lowest, highest)
    before, after = np.maximum(-reading.low, reading.high), np.maximum(-low, high)
    gain = np.divide(after, before, out=np.ones(len(before)), where=before > 0)
    return reading._replace(low=low, high=high, sums=reading.sums * gain ** np.array([[1], [2], [0], [0]]))


def _exceeds(reading: Reading, summary: Summary) -> bool:
    if not summary.finite or not reading.finite:
        return summary.finite
    clipped, energy = 0.0, reading.sums[1]
    for reach, peaks in ((-reading.low, summary.below), (reading.high, summary.above)):
        clipped += clipped_energy(np.maximum(reach, 0), energy, USUAL_MARGIN * _reach(peaks)).sum()
    return bool(clipped > NOTABLE_CLIPPING * energy.sum())
