"""The model under compilation, and what its calibration runs have shown."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
import onnx

from ..graph.running import Frame
from ..partition.work import is_heavy
from ..read.forms.halves import widened
from ..read.source import Group, SourceGraph, Value
from .extracts import Extract
from .replay import Replay, behind, replayable
from .scenes import hard_scenes
from .subgraph import Feed, Subgraph

_JUMPS = frozenset(
    {"Equal", "Floor", "Ceil", "Round", "Cast", "Mod", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
)


class Recording:
    def __init__(
        self,
        model: onnx.ModelProto,
        graph: SourceGraph,
        groups: Sequence[Group],
        taps: Sequence[Group],
        libraries: Sequence[str] = (),
    ) -> None:
        """All that is kept and replayed is of the graph's plain form."""
        self.subgraphs = [Subgraph(group, model) for group in groups]
        graph, groups = graph.plain, [subgraph.group for subgraph in self.subgraphs]
        self.graph, self.groups, self._model, self._libraries = graph, groups, model, libraries
        self.feeds: list[Feed] = []
        self.given, self.known = replayable(graph, groups, [tap.plain for tap in taps], bool(libraries))
        self._taps = [(tap, Extract(model, tap.nodes, tap.outputs)) for tap in taps]
        self._this_run: dict[int, Feed] = {}
        self.mark_learned(set())
        for subgraph in self.subgraphs:
            for tensor, value in zip(subgraph.graph.outputs, subgraph.group.outputs, strict=True):
                tensor.compared = any(node.op_type in _JUMPS for node in value.consumers)

    def mark_learned(self, inputs: Set[Value]) -> None:
        """`inputs` are those of a body that a network outside it may have computed."""
        nodes = {node for node in self.graph.nodes if is_heavy(node) or not inputs.isdisjoint(node.reads)}
        self._learned = behind(self.graph, nodes).union(inputs)
        for subgraph in self.subgraphs:
            for tensor, value in zip(subgraph.graph.inputs, subgraph.group.inputs, strict=True):
                tensor.learned = value in self._learned

    @property
    def has_whole_run(self) -> bool:
        return len(self._this_run) == len(self.subgraphs) + len(self._taps)

    def run(self, region: int, frame: Frame, counts: bool) -> Frame:
        """The float results of a subgraph or, past those, of a tap."""
        if region < len(self.subgraphs):
            subgraph = self.subgraphs[region]
            results, frame = subgraph.own_results(frame), list(map(widened, frame))
            feed = _named(subgraph.group.inputs, frame)
            if counts:
                subgraph.check_frame(frame, results, len(self.feeds) + 1)
        else:
            tap, extract = self._taps[region - len(self.subgraphs)]
            feed = _named(tap.inputs, frame)
            results = list(extract.run(feed).values())
            feed = {value.name: widened(feed[value.name]) for value in tap.inputs if value.plain in self.given}
        if counts:
            self._this_run[region] = feed
        return results

    def end_run(self, has_failed: bool = False) -> bool:
        """Whether the run counts, which one that failed before it had passed every region does not."""
        complete, parts, self._this_run = self.has_whole_run and not has_failed, self._this_run, {}
        if complete:
            self.feeds.append({name: array for region in sorted(parts) for name, array in parts[region].items()})
        return complete

    def replay(self, wanted: Sequence[Value], offloads: bool = True, from_inputs: bool = False) -> Replay:
        """From a recorded frame, or from the model's own inputs."""
        given = set(self.graph.inputs) if from_inputs else self.given
        return Replay(self._model, self.graph, self.groups if offloads else (), given, wanted, self._libraries)

    def scenes(self, feeds: list[Feed]) -> Iterator[Feed]:
        """Made-up frames, with what each subgraph would get of them."""
        scenes = hard_scenes(feeds, sorted(value.name for value in self.given - self._learned))
        later = [value for group in self.groups for value in group.inputs if value not in self.given]
        return self._completed(scenes, later) if later else scenes

    def _completed(self, scenes: Iterator[Feed], later: Sequence[Value]) -> Iterator[Feed]:
        replay = None
        for scene in scenes:
            replay = replay or self.replay(later)
            try:
                values = replay.run(scene, [subgraph.float_results for subgraph in self.subgraphs])
            except Exception:  # ONNX Runtime's errors have no common base. The model need not take a made-up frame
                continue
            if all(np.isfinite(array).all() for array in values.values()):
                yield scene | values


def _named(values: Sequence[Value], frame: Frame) -> Feed:
    return {value.name: array for value, array in zip(values, frame, strict=True)}
