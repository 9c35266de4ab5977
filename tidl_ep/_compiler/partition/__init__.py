"""Decides which nodes the engine runs, and says why each of the others stays on the CPU."""

import traceback
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..._engine import Error
from ..lower import lower_node
from ..lower.builder import ELEMENT_TYPES, MAX_RANK, Builder
from ..read.source import Group, Node, SourceGraph, UnsupportedError, Value
from .grouping import arrange, consumers, islands, producers
from .malformed import complaint_about
from .work import is_heavy, multiply_accumulates


@dataclass(frozen=True)
class Rules:
    denied_types: Set[str] = frozenset()
    denied_names: Set[str] = frozenset()
    allowed_names: Set[str] = frozenset()  # if there are any, only these are offloaded
    max_subgraphs: int | None = None
    max_nodes: int | None = None  # of one subgraph
    # The tensor names in the model's file. Those that ONNX Runtime invents may be others in the next session.
    model_names: Set[str] | None = None
    in_body: bool = False  # of an If, Loop or Scan, which is itself a CPU node


class Cause(IntEnum):
    """How far a node is itself the reason why it stays on the CPU."""

    INCIDENTAL = 0  # it would go wherever the nodes around it went
    BOUNDARY = 1  # a tensor that it shares with others cannot cross
    OWN = 2


@dataclass(frozen=True)
class Refusal:
    reason: str
    remedy: str = "none is needed unless it is slow: ONNX Runtime computes it in float"
    cause: Cause = Cause.OWN


@dataclass
class Partition:
    groups: list[Group]  # in an order in which they can run
    refusals: dict[Node, Refusal]  # every node that stays on the CPU, in the graph's order
    multiply_accumulates: dict[Node, int]  # of every node


_Refusals = Iterator[tuple[Node, Refusal]]

_BOUNDARY_TYPES = ELEMENT_TYPES | {np.dtype(np.float16)}  # the provider converts the last
_UNUSED = Refusal("nothing uses its result", "remove it from the model", Cause.INCIDENTAL)
_LIGHT = Refusal(
    "it is light work beside CPU nodes, and would cost more in conversions than it saves",
    "offload the nodes around it, or name it in allow_list:layer_name",
    Cause.INCIDENTAL,
)
_SHARED_CONSTANT = Refusal(
    "it makes a constant that is not for one subgraph alone",
    "let ONNX Runtime's basic optimisations fold it",
    Cause.INCIDENTAL,
)


def partition(graph: SourceGraph, rules: Rules | None = None) -> Partition:
    rules = rules or Rules()
    work = {node: multiply_accumulates(node) for node in graph.nodes}
    needed = _needed(graph)
    refused = {n: why for n in graph.nodes if (why := _try_alone(n, rules) if n in needed else _UNUSED)}
    while True:
        _extend_over_foreign_values(refused)
        supported = {node for node in graph.nodes if node not in refused}
        groups = [Group.of(nodes) for nodes in arrange(graph.nodes, supported, rules.max_nodes)]
        # Each refusal changes the groups, so the later checks wait until the earlier ones find nothing.
        more = (
            dict(_foreign_boundaries(groups))
            or dict(_invented_boundaries(groups, rules))
            or dict(_light_islands(groups, rules, refused.keys() & needed))
            or dict(_surplus_groups(groups, rules, work))
        )
        if not more:
            break
        refused |= more
    offloaded = {node for group in groups for node in group.nodes}
    return Partition(groups, {n: refused.get(n, _SHARED_CONSTANT) for n in graph.nodes if n not in offloaded}, work)


def main_reason(placement: Partition) -> str:
    """The refusal that keeps most work on the CPU, worded to follow "nothing is offloaded:"."""
    refusals, work = placement.refusals, placement.multiply_accumulates
    counts, totals = Counter(refusals.values()), Counter[Refusal]()
    for node, why in refusals.items():
        totals[why] += work[node]

    def guilt(node: Node) -> tuple[int, ...]:
        why = refusals[node]
        return why.cause > Cause.INCIDENTAL, totals[why], work[node], why.cause, counts[why]

    culprit = max(refusals, key=guilt, default=None)
    if culprit is None:
        return "it has no nodes"
    return f"of '{culprit.name}' ({culprit.op_type}), for one: {refusals[culprit].reason}"


def _needed(graph: SourceGraph) -> set[Node]:
    needed = {value.producer for value in graph.outputs if value.producer}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(producers(node))
    return needed


def _names(node: Node) -> set[str]:
    return {node.name, *(value.name for value in node.writes[:1])}


def _try_alone(node: Node, rules: Rules) -> Refusal | None:
    if node.op_type in rules.denied_types:
        return Refusal("its type is on the deny list", f"take {node.op_type} off deny_list:layer_type")
    if _names(node) & rules.denied_names:
        return Refusal("it is on the deny list", "take it off deny_list:layer_name")
    if rules.allowed_names and not _names(node) & rules.allowed_names and not (node.is_folded or node.is_detector):
        return Refusal("it is not on the allow list", "add it to allow_list:layer_name")
    try:
        lower_node(Builder(), node)
    except UnsupportedError as error:
        return Refusal(error.reason, error.remedy or Refusal.remedy)
    except MemoryError:
        raise
    except Exception as error:
        if complaint := complaint_about(node):
            return Refusal(f"it is malformed, and ONNX Runtime refuses it too: {complaint}", "correct the model")
        raise Error(
            f"the compiler failed on the node '{node.name}' ({node.op_type}). This is a fault of tidl-ep; please "
            f"report it. Meanwhile deny_list:layer_name can keep the node on the CPU.\n{traceback.format_exc()}"
        ) from error
    return None


def _why_foreign(value: Value) -> Refusal | None:
    """Why the value cannot pass between the engine and ONNX Runtime."""
    if value.is_hidden:
        problem = "is a step of an integer product that the engine computes in its own way"
    elif value.dtype is None or value.dtype not in _BOUNDARY_TYPES:
        problem = f"has the type {value.dtype or 'of no plain tensor'}"
    elif value.known_shape is None or value.rank > MAX_RANK:
        problem = f"has a rank that is unknown or above {MAX_RANK}"
    else:
        return None
    return Refusal(f"'{value.name}' {problem}, so it cannot enter or leave a subgraph", cause=Cause.BOUNDARY)


def _extend_over_foreign_values(refused: dict[Node, Refusal]) -> None:
    """A shortcut to what checking the boundaries would find one node at a time."""
    pending = list(refused)
    for node in pending:
        for value in node.reads + node.writes:
            if value.constant is None and (why := _why_foreign(value)):
                for other in (value.producer, *value.consumers):
                    if other and other not in refused:
                        refused[other] = why
                        pending.append(other)


def _touching(group: Group) -> Iterator[tuple[Value, Node]]:
    """Each value at the group's boundary, with each node inside that reads it as an input or writes it."""
    inside = set(group.nodes)
    yield from ((value, node) for value in group.inputs for node in value.consumers if node in inside)
    yield from ((value, value.producer) for value in group.outputs if value.producer)


def _foreign_boundaries(groups: list[Group]) -> _Refusals:
    return ((node, why) for group in groups for value, node in _touching(group) if (why := _why_foreign(value)))


def _invented_boundaries(groups: list[Group], rules: Rules) -> _Refusals:
    """Give up a light node if that moves a boundary from an invented name to the model's own."""
    known = rules.model_names
    for value, node in (pair for group in groups for pair in _touching(group)):
        if known is None or value.name in known or is_heavy(node) or _names(node) & rules.allowed_names:
            continue
        far_side = node.reads if value.producer is node else node.writes
        if all(other.name in known for other in far_side if other.constant is None):
            reason = f"ONNX Runtime invented the name '{value.name}', so a subgraph cannot end there"
            yield node, Refusal(reason, cause=Cause.INCIDENTAL)


def _light_islands(groups: list[Group], rules: Rules, on_cpu: Set[Node]) -> _Refusals:
    for island in (island for group in groups for island in islands(group.nodes)):
        is_fed = any(value.constant is None for node in island for value in node.reads)
        if is_fed and any(is_heavy(node) or _names(node) & rules.allowed_names for node in island):
            continue
        borders_cpu = any(other in on_cpu for node in island for other in producers(node) + consumers(node))
        if borders_cpu or rules.in_body or all(node.is_folded for node in island):
            yield from ((node, _LIGHT) for node in island)


def _surplus_groups(groups: list[Group], rules: Rules, work: dict[Node, int]) -> _Refusals:
    if rules.max_subgraphs is not None:
        why = Refusal(f"only the {rules.max_subgraphs} subgraphs with most work are kept", "raise max_num_subgraphs")
        ranked = sorted(groups, key=lambda group: (sum(map(work.__getitem__, group.nodes)), len(group.nodes)))
        yield from ((node, why) for group in ranked[::-1][rules.max_subgraphs :] for node in group.nodes)
