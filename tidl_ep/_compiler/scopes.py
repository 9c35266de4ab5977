"""The graphs of a model that are placed and calibrated apart: its own, and each body of an If, Loop or Scan.

ONNX Runtime shows a provider the bodies first, innermost first, and fuses what it claims in each before going on.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from .calibrate.iterations import Iterations
from .calibrate.recording import Recording
from .calibrate.replay import behind
from .graph.running import Frame
from .partition import Partition, Refusal
from .partition.work import is_heavy, iterations
from .read.model_files import all_graphs, bodies_of
from .read.source import Group, Node, SourceGraph
from .write.artifacts import Region
from .write.record import NodePlace

MOST_MARGIN_DB = 20

_NEVER_RUN = Refusal("calibration never ran its body, so it stays in float", "calibrate on frames that reach it")
_NOT_SHOWN = Refusal("ONNX Runtime showed its body too late, or without its shapes", "declare the body's shapes")


@dataclass(eq=False)
class Scope:
    model: onnx.ModelProto  # a body is a model by itself, with what it reads from outside as inputs and weights
    graph: SourceGraph
    placement: Partition
    taps: list[Group]
    label: str = ""  # of a body
    fused_node: str = ""  # one of those that replace its groups in the graph around it
    regions: list[Region] = field(default_factory=list)
    recording: Recording = field(init=False)
    feeds_back: bool = False  # an iteration reads what the subgraphs gave in the one before
    most_iterations: int = 1
    _iterations: Iterations = field(default_factory=Iterations)

    def start(self, regions: list[Region], libraries: Sequence[str]) -> None:
        self.regions = regions
        self.recording = Recording(self.model, self.graph, self.placement.groups, self.taps, libraries)

    def run(self, region: int, frame: Frame, counts: bool) -> list[np.ndarray]:
        results = self.recording.run(region, frame, counts)
        if self.label and self.recording.has_whole_run and self.recording.end_run():
            self._iterations.add(self.recording.feeds.pop())
        return results

    def end_body_run(self, counts: bool) -> None:
        """At the end of a run of the whole model."""
        self.recording.end_run()
        finished, self._iterations = self._iterations, Iterations()
        if counts:
            self.recording.feeds += finished.kept()
            self.most_iterations = max(self.most_iterations, finished.count)

    @property
    def margin_db(self) -> float:
        """One iteration is judged, and the noise of all may add up."""
        return min(round(10 * math.log10(self.most_iterations)), MOST_MARGIN_DB) if self.feeds_back else 0


def restore_bodies(graph: onnx.GraphProto, bodies: Sequence[Scope]) -> None:
    """Put their own nodes back in the place of fused ones. A body's doc string then is its index."""
    by_node = {scope.fused_node: index for index, scope in enumerate(bodies)}
    for body in (body for node in graph.node for body in bodies_of(node)):
        index = next((by_node[node.name] for node in body.node if node.name in by_node and node.domain), None)
        if index is None:
            restore_bodies(body, bodies)
            continue
        for part in ("node", "initializer", "value_info"):
            body.ClearField(part)
            getattr(body, part).extend(getattr(bodies[index].model.graph, part))
        body.doc_string = str(index)


def connect_bodies(main: Scope, bodies: Sequence[Scope]) -> None:
    """Tell each body what only the graphs around it show."""
    learned = behind(main.graph, {node for node in main.graph.nodes if is_heavy(node) or node.bodies})
    raw = {value.name for node in main.graph.nodes for value in node.reads if value not in learned}
    counts = Counter(name for graph in all_graphs(main.model.graph) for node in graph.node for name in node.output)
    for node, scope in _owners(main.graph, bodies):
        scope.recording.mark_learned({value.plain for value in scope.graph.inputs if value.name not in raw})
        states = {
            "Loop": scope.graph.outputs[1 : len(node.inputs) - 1],
            "Scan": scope.graph.outputs[: len(node.inputs) - node.attributes.get("num_scan_inputs", 0)],
        }
        late = behind(scope.graph, {inner for group in scope.placement.groups for inner in group.nodes})
        scope.feeds_back = not late.isdisjoint(states.get(node.op_type, ()))
        for region, group in zip(scope.regions, scope.placement.groups, strict=True):
            repeats = any(counts[value.name] > 1 for value in group.outputs)
            region |= {"body": [scope.label], "namesRepeat": [str(int(repeats))]}


def _owners(graph: SourceGraph, bodies: Sequence[Scope]) -> Iterator[tuple[Node, Scope]]:
    for node in graph.nodes:
        for body, scope in _bodies_with_scopes(node, bodies):
            yield from [(node, scope)] if scope else []
            yield from _owners(body, bodies)


def _bodies_with_scopes(node: Node, bodies: Sequence[Scope]) -> Iterator[tuple[SourceGraph, Scope | None]]:
    for proto, body in zip(bodies_of(node.proto), node.bodies, strict=True):
        scope = bodies[int(proto.doc_string)] if proto.doc_string else None
        yield scope.graph if scope else body, scope


class Listing:
    """The place of every node. Those of a body come before the node that owns it, which has no work of its own."""

    def __init__(
        self,
        main: Scope,
        bodies: Sequence[Scope],
        unreached: Collection[Scope],
        place: Callable[[SourceGraph], Partition],
    ) -> None:
        """`place` is asked about the bodies in which nothing is offloaded, for its reasons."""
        self._bodies, self._place = bodies, place
        groups = [group for scope in (*bodies, main) if scope not in unreached for group in scope.placement.groups]
        self._numbers = {node: number for number, group in enumerate(groups) for node in group.nodes}
        self.placement = Partition(groups, {}, {})
        self.nodes: list[NodePlace] = []
        self._add(main.graph, main.placement, _NOT_SHOWN, 1, "")

    def _add(self, graph: SourceGraph, placement: Partition, otherwise: Refusal, times: int, owner: str) -> None:
        for node in graph.nodes:
            for body, scope in _bodies_with_scopes(node, self._bodies):
                inner = scope.placement if scope else self._place(body)
                self._add(body, inner, _NEVER_RUN if scope else _NOT_SHOWN, times * iterations(node), node.name)
            work = 0 if node.bodies else times * placement.multiply_accumulates[node]
            self.placement.multiply_accumulates[node] = work
            why = Refusal("", "")
            if node not in self._numbers:
                why = self.placement.refusals[node] = placement.refusals.get(node, otherwise)
            inputs = [value.name for value in node.reads if value.producer or value.constant is None]
            inputs += [value.name for body in node.bodies for value in body.outputs]
            outputs, number = [value.name for value in node.writes], self._numbers.get(node)
            self.nodes.append(
                NodePlace(node.name, node.op_type, inputs, outputs, number, why.reason, why.remedy, work, owner)
            )
