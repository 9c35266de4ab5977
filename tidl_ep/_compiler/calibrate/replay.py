"""Runs the whole model again, CPU nodes included, with something else in the place of each subgraph.

A provider sees only the tensors that enter its own nodes. Where a CPU node behind a subgraph needs another input of the
model, the compilation provider also takes over one reader of that input, a *tap*, just to see it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import onnx

from ..._bridge import ELEMENT_TYPES
from ..graph.running import Frame
from ..read.forms.halves import widened
from ..read.source import Group, Node, SourceGraph, Value
from .extracts import Extract

Engine = Callable[[Frame], Frame]

_STANDARD_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Replay:
    def __init__(
        self,
        model: onnx.ModelProto,
        graph: SourceGraph,
        groups: Sequence[Group],
        given: Set[Value],
        wanted: Sequence[Value],
        libraries: Sequence[str] = (),
    ) -> None:
        self._groups, self._wanted = groups, wanted
        self._given = [value.name for value in given]
        homes = {node: index for index, group in enumerate(groups) for node in group.nodes}
        needed = ancestors([*wanted, *(value for group in groups for value in group.inputs)], given)
        # Stage 0 holds the CPU nodes before every subgraph, and each later one those that wait for one more.
        stages: dict[Node, int] = {}
        for node in filter(needed.__contains__, graph.nodes):
            earlier = (stages.get(value.producer, 0) for value in node.reads if value.producer and value not in given)
            stages[node] = homes[node] + 1 if node in homes else max(earlier, default=0)
        self._extracts: list[Extract | None] = []
        for stage in range(len(groups) + 1):
            nodes = [node for node, own in stages.items() if own == stage and node not in homes]
            elsewhere = set(stages).difference(nodes).union(homes)
            outputs = [v for node in nodes for v in node.writes if v in wanted or elsewhere.intersection(v.consumers)]
            self._extracts.append(Extract(model, nodes, outputs, libraries) if outputs else None)

    def run(self, feed: Mapping[str, Any], engines: Sequence[Engine] = ()) -> dict[str, Any]:
        values = {name: widened(feed[name]) for name in self._given}
        for stage, extract in enumerate(self._extracts):
            if stage:
                group = self._groups[stage - 1]
                results = engines[stage - 1]([values[value.name] for value in group.inputs])
                values |= {value.name: result for value, result in zip(group.outputs, results, strict=True)}
            if extract:
                values = extract.run(values) | values
        return {value.name: values[value.name] if value.constant is None else value.constant for value in self._wanted}


def ancestors(values: Iterable[Value], stops: Set[Value]) -> set[Node]:
    nodes: set[Node] = set()
    pending = list(values)
    for value in pending:
        if value.producer and value.producer not in nodes and value not in stops and value.constant is None:
            nodes.add(value.producer)
            pending += value.producer.reads
    return nodes


def behind(graph: SourceGraph, nodes: Set[Node]) -> set[Value]:
    """The values that those nodes compute, and all that depend on them."""
    values: set[Value] = set()
    for node in graph.nodes:
        if node in nodes or values.intersection(node.reads):
            values.update(value for value in node.writes if value.constant is None)
    return values


def choose_taps(graph: SourceGraph, groups: Sequence[Group]) -> list[Group]:
    offloaded = {node for group in groups for node in group.nodes}
    late, seen = behind(graph, offloaded), {value for group in groups for value in group.inputs}
    tail = [node for node in graph.nodes if node not in offloaded and late.intersection(node.reads)]
    sides = [value for node in tail for value in node.reads if value not in late]
    readers = [*tail, *ancestors(sides, seen)]
    needed = {value for node in readers for value in node.reads}
    taps: list[Group] = []
    for value in graph.inputs:
        if value in needed and value not in seen and (node := next(filter(_may_tap, value.consumers), None)):
            taps.append(Group.of([node]))
            seen.update(node.reads)
    return taps


def replayable(
    graph: SourceGraph, groups: Sequence[Group], taps: Sequence[Group], has_libraries: bool
) -> tuple[set[Value], set[Value]]:
    """The recorded values that a replay starts from, and all that it can compute."""
    offloaded = {node for group in groups for node in group.nodes}
    entering, late = {value for group in groups for value in group.inputs}, behind(graph, offloaded)
    given = (entering - late) | {value for tap in taps for value in tap.inputs if not value.producer}
    known = set(given)
    for node in graph.nodes:
        missing = {value for value in node.reads if value not in known and value.constant is None}
        if node in offloaded:
            given |= missing
            known.update(missing, node.writes)
        elif not missing and _repeats(node) and (has_libraries or node.domain in _STANDARD_DOMAINS):
            known.update(node.writes)
    return given, known


def _repeats(node: Node) -> bool:
    return not node.op_type.startswith(_RANDOM) and not (node.op_type == "Dropout" and node.optional(2))


def _may_tap(node: Node) -> bool:
    """Not a function, which ONNX Runtime must be left to inline as it will when the model runs."""
    if node.domain or node.captured or not _repeats(node) or not any(value.is_used for value in node.writes):
        return False
    schema: Any = onnx.defs.get_schema(node.op_type, node.opset) if onnx.defs.has(node.op_type) else None
    is_plain = schema is not None and not schema.has_function and not schema.has_context_dependent_function
    return is_plain and all(value.dtype in ELEMENT_TYPES for value in node.reads + node.writes)
