"""Runs the whole model on the integer engine, and compares each output and each part of one with float."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..._sampling import evenly_spaced
from ..calibrate.recording import Recording
from ..calibrate.replay import Engine, ancestors, behind
from ..calibrate.subgraph import Feed
from ..graph.ir import FLOAT
from ..parallel import in_parallel
from ..read.source import Value
from .accuracy import Figure
from .measures import Disagreement, Noise
from .outputs import Kind, kind_of, parts_of, selected_values, sources_of_parts

MOST_FRAMES = 20
MEMORY_BUDGET = 2**29  # bytes of float results
FEWEST_HELD_OUT_LABELS = 200  # with fewer, one near tie would decide
SIGNIFICANCE = 2.0  # standard deviations


class Truth(NamedTuple):
    feed: Feed
    held_out: bool
    outputs: dict[str, Any]
    sources: dict[str, np.ndarray]  # of the outputs' parts, and only as shapes


class Judge:
    def __init__(self, recording: Recording, used: Sequence[Feed], held_out: Sequence[Feed], bytes_each: int) -> None:
        """`bytes_each` is what running one frame takes."""
        self._bytes_each = bytes_each
        graph, groups = recording.graph, recording.groups
        late = behind(graph, {node for group in groups for node in group.nodes})
        ends = [value for value in graph.outputs if value in late and value in recording.known]
        leaving = [value for group in groups for value in group.outputs if value.constant is None]
        # What passes through a node that cannot be replayed must be as good as an output itself.
        unknown = [value for value in late if value not in recording.known or value in recording.given]
        unseen = {value for node in ancestors(unknown, set(leaving)) for value in node.reads}
        self._final = {*ends, *unseen.intersection(leaving)}
        self._subjects = list(dict.fromkeys(ends + leaving))
        self._selected = selected_values(graph)
        self._replay = recording.replay(self._subjects)
        self._truths = list(self._float_results(recording, used, held_out))
        self._loudest = _dominant([truth.feed for truth in self._truths])

    @property
    def held_out(self) -> int:
        return sum(truth.held_out for truth in self._truths)

    @property
    def blank_outputs(self) -> list[str]:
        """Real-valued ones that float left at zero in every frame. Any noise may wake them, and no frame shows how."""
        names = [value.name for value in self._subjects if value.is_output and value.dtype == FLOAT]
        results = {name: [truth.outputs[name] for truth in self._truths] for name in names}
        return [name for name in names if any(map(np.size, results[name])) and not any(map(np.any, results[name]))]

    def figures(self, engines: Sequence[Engine]) -> list[Figure]:
        tallies: dict[tuple[Value, Value], dict[int, Any]] = defaultdict(dict)
        for number, counted in enumerate(in_parallel(partial(self._tally, engines), self._truths, self._bytes_each)):
            for key, tally in counted.items():
                tallies[key][number] = tally
        return [self._figure(value, part, self._combined(each)) for (value, part), each in tallies.items()]

    def _tally(self, engines: Sequence[Engine], truth: Truth) -> dict[tuple[Value, Value], Any]:
        results, tallies = self._replay.run(truth.feed, engines), {}
        for value in self._subjects:
            for part, expected, actual in self._pairs(value, truth, results[value.name]):
                tallies[value, part] = tally = Disagreement() if kind_of(part) is Kind.LABEL else Noise()
                (tally.add_selection if value in self._selected else tally.add)(expected, actual)
        return tallies

    def _combined(self, tallies: Mapping[int, Any]) -> Any:
        """One frame that is louder than all others together would hide how they fare, so they also count alone."""
        estimates = []
        for skipped in dict.fromkeys([None, self._loudest]):
            kept = [(self._truths[number].held_out, tally) for number, tally in tallies.items() if number != skipped]
            if kept:
                estimates.append(_estimate([t for held, t in kept if not held], [t for held, t in kept if held]))
        return min(estimates, key=lambda estimate: estimate.db)

    def _float_results(self, recording: Recording, used: Sequence[Feed], held_out: Sequence[Feed]) -> Iterator[Truth]:
        sources = {source for value in self._subjects for source in sources_of_parts(value)}
        sources = {source for source in sources if source in recording.known or source.constant is not None}
        reference = recording.replay([*self._subjects, *sorted(sources, key=lambda v: v.name)], offloads=False)
        feeds = [(feed, True) for feed in held_out] + [
            (feed, False) for feed in evenly_spaced(used, MOST_FRAMES - len(held_out))
        ]
        kept = 0
        everything = in_parallel(reference.run, (feed for feed, _ in feeds), self._bytes_each)
        for (feed, is_held_out), results in zip(feeds, everything, strict=True):
            outputs = {value.name: results[value.name] for value in self._subjects}
            yield Truth(
                feed, is_held_out, outputs, {v.name: np.broadcast_to(0, results[v.name].shape) for v in sources}
            )
            kept += sum(array.nbytes for result in outputs.values() for array in _arrays(result))
            if kept > MEMORY_BUDGET:
                return

    def _pairs(self, value: Value, truth: Truth, actual: Any) -> Iterator[tuple[Value, np.ndarray, np.ndarray]]:
        expected = truth.outputs[value.name]
        if not isinstance(expected, np.ndarray):
            expected, actual = (np.concatenate([np.zeros(0), *_arrays(side)], axis=None) for side in (expected, actual))
            yield value, expected, actual
            return
        yield value, expected, actual
        sources = sources_of_parts(value)
        if sources and expected.shape == actual.shape and all(source.name in truth.sources for source in sources):
            yield from ((part, pair[0], pair[1]) for part, pair in parts_of(value, [expected, actual], truth.sources))

    def _figure(self, value: Value, part: Value, tally: Noise | Disagreement) -> Figure:
        agreement = tally.agreement if isinstance(tally, Disagreement) else None
        name = None if part is value else part.name
        return Figure(value.name, name, round(tally.db, 1), agreement, value in self._final)


def _dominant(feeds: Sequence[Feed]) -> int | None:
    powers = [sum(_power(array) for array in feed.values() if array.dtype.kind == "f") for feed in feeds]
    return int(np.argmax(powers)) if len(feeds) > 2 and 2 * max(powers) > sum(powers) else None


def _power(array: np.ndarray) -> float:
    values = array.ravel() if np.isfinite(array).all() else array[np.isfinite(array)]
    return float(np.einsum("i,i", values, values, dtype=float)) / max(values.size, 1)


def _estimate(used: list[Any], held_out: list[Any]) -> Any:
    """Frames that set the ranges flatter the result, but a few others scatter widely. So the held-out frames count
    alone where they are worse than that scatter explains, and otherwise all frames count."""
    whole = reduce(add, used + held_out)
    if not held_out or len(used) < 2:
        return whole
    fitted, unseen = reduce(add, used), reduce(add, held_out)
    if isinstance(unseen, Disagreement) and unseen.count < FEWEST_HELD_OUT_LABELS:
        return whole
    without_one = [reduce(add, used[:index] + used[index + 1 :]).db for index in range(len(used))]
    scatter = np.std(without_one) * np.sqrt((len(used) - 1) * (1 + len(used) / len(held_out)))
    return unseen if fitted.db - unseen.db > SIGNIFICANCE * scatter else whole


def _arrays(result: Any) -> list[np.ndarray]:
    """The numbers in a tensor, a sequence or a map."""
    if isinstance(result, list):
        return [array for item in result for array in _arrays(item)]
    if isinstance(result, dict):
        return [np.array(list(result.values()))]
    return [result] if isinstance(result, np.ndarray) and result.dtype.kind in "biuf" else []
