"""Float against fixed point, for every layer and output."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._compiler.record import EXACT_DB
from .._importers.frames import Data, Frame, spread
from .._importers.images import Preprocessing
from .advice import Remedy, try_remedies
from .noise import Noise
from .placement import Placement
from .probe import LayerError, Probe, float_session, wanted_names
from .sessions import FilePath, Runtime, offloaded_session, open_artifacts, plain_errors, with_progress
from .workflow import frames_for

DEFAULT_FRAMES = 20
DEFAULT_TARGET_DB = 20.0


@dataclass(frozen=True)
class OutputError:
    name: str
    db: float | None  # of a real-valued output
    largest_error: float | None
    equal: float | None  # of an integer output: the share of values that are the same
    other_shape: int  # frames that could not be compared, as when a detector finds another number of boxes


@dataclass(frozen=True)
class Comparison:
    frames: int
    target_db: float
    outputs: list[OutputError]
    layers: list[LayerError]
    loss_starts: str | None  # a layer's tensor; None if the target is met
    remedies: list[Remedy] | None  # the last is the most accurate; None if none were tried
    placement: Placement


def compare(
    model: FilePath,
    artifacts: FilePath,
    data: Data,
    *,
    frames: int = DEFAULT_FRAMES,
    target_db: float = DEFAULT_TARGET_DB,
    advise: bool = True,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
) -> Comparison:
    """If an output is below `target_db`, `advise` tries remedies in a temporary folder. `artifacts` is only read."""
    chosen = spread(frames_for(model, data, images), frames)
    compiled, fixed = open_artifacts(artifacts), offloaded_session(model, artifacts, runtime)
    reference = float_session(model, wanted_names(compiled.subgraphs), runtime)
    outputs = _Outputs()
    with plain_errors():
        probes = [Probe(index, graph, set(reference.output_names)) for index, graph in enumerate(compiled.subgraphs)]
        for frame in with_progress(chosen, "comparing"):
            feed = frame.load()
            floats = feed | reference.run(feed, frame.name)
            outputs.add(floats, fixed.run(feed, frame.name))
            for probe in probes:
                probe.add_frame(floats)
    layers = [layer for probe in probes for layer in probe.results()]

    def worst_db(folder: FilePath, some_frames: Sequence[Frame]) -> float:
        session, trial = offloaded_session(model, folder, runtime), _Outputs()
        for feed in (frame.load() for frame in some_frames):
            trial.add(reference.run(feed), session.run(feed))
        return trial.worst_db

    start, remedies = None, None
    if layers and outputs.worst_db < target_db:
        start = _where_loss_starts(layers, target_db).tensor
        if advise:
            options = compiled.record.options
            remedies = try_remedies(model, options, layers, chosen, artifacts, target_db, runtime, worst_db)
    placement = Placement.of(compiled.record.nodes)
    return Comparison(len(chosen), target_db, outputs.results(), layers, start, remedies, placement)


def _where_loss_starts(layers: Sequence[LayerError], target_db: float) -> LayerError:
    """The first layer that misses the target, or else the noisiest."""
    return next((layer for layer in layers if layer.db < target_db), min(layers, key=lambda layer: layer.own_db))


class _Outputs:
    def __init__(self) -> None:
        self._other_shape: dict[str, int] = {}
        self._real: defaultdict[str, Noise] = defaultdict(Noise)
        self._equal: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, floats: Mapping[str, np.ndarray], fixed: Mapping[str, np.ndarray]) -> None:
        for name, actual in fixed.items():
            comparable = isinstance(actual, np.ndarray) and actual.shape == floats[name].shape
            self._other_shape[name] = self._other_shape.get(name, 0) + (not comparable)
            if comparable and actual.dtype.kind == "f":
                self._real[name].add(floats[name], actual)
            elif comparable and actual.size:
                self._equal[name].append(float(np.mean(actual == floats[name])))

    @property
    def worst_db(self) -> float:
        """For this, the share of integers that differ counts as the ratio of noise to signal."""
        integers = [Noise(1.0, 1 - float(np.mean(shares))) for shares in self._equal.values()]
        return min((noise.db for noise in (*self._real.values(), *integers)), default=EXACT_DB)

    def results(self) -> list[OutputError]:
        return [
            OutputError(
                name,
                self._real[name].db if name in self._real else None,
                self._real[name].largest if name in self._real else None,
                float(np.mean(self._equal[name])) if name in self._equal else None,
                other_shape,
            )
            for name, other_shape in self._other_shape.items()
        ]
