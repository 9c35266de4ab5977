"""Arranges the supported nodes into as few groups as possible, without cycles.

A run is a series of stages, each a group followed by some CPU nodes. Data only flows to the same or a later stage, and
from a CPU node only to the group of a later one, so no arrangement by stages has a cycle.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Set

from ..read.source import Node
from .work import is_heavy


def arrange(nodes: list[Node], supported: Set[Node], max_nodes: int | None) -> list[list[Node]]:
    """The groups in an order in which they can run. A node that only makes constants joins the one group using it."""
    constant_makers = _constant_makers(nodes)
    computing = [node for node in nodes if node not in constant_makers]
    stages = _earliest_stages(computing, supported)
    _delay_light_nodes([node for node in computing if node in supported], stages)

    by_stage = defaultdict(list)
    for node in computing:
        if node in supported:
            by_stage[stages[node]].append(node)
    pieces = [piece for stage in sorted(by_stage) for piece in _cut_evenly(by_stage[stage], max_nodes)]
    homes = {node: index for index, piece in enumerate(pieces) for node in piece}
    for node in reversed(nodes):
        if node in constant_makers and node in supported and not any(value.is_output for value in node.writes):
            wanted = {homes.get(consumer) for consumer in consumers(node)}
            if len(wanted) == 1 and (home := wanted.pop()) is not None:
                homes[node] = home

    groups: list[list[Node]] = [[] for _ in pieces]
    for node in nodes:
        if node in homes:
            groups[homes[node]].append(node)
    return groups


def producers(node: Node) -> list[Node]:
    return [value.producer for value in node.reads if value.producer]


def consumers(node: Node) -> list[Node]:
    return [consumer for value in node.writes for consumer in value.consumers]


def islands(nodes: list[Node]) -> Iterator[list[Node]]:
    """The connected parts of those nodes."""
    left = set(nodes)
    for start in nodes:
        if start in left:
            left.remove(start)
            island = [start]
            for node in island:
                for neighbour in producers(node) + consumers(node):
                    if neighbour in left:
                        left.remove(neighbour)
                        island.append(neighbour)
            yield island


def _constant_makers(nodes: list[Node]) -> set[Node]:
    makers: set[Node] = set()
    for node in nodes:
        if node.is_folded and all(v.producer in makers if v.producer else v.constant is not None for v in node.reads):
            makers.add(node)
    return makers


def _earliest_stages(nodes: list[Node], supported: Set[Node]) -> dict[Node, int]:
    stages: dict[Node, int] = {}
    for node in nodes:
        before = [other for other in producers(node) if other in stages]
        # CPU nodes that depend on no group run before the first one.
        first = 0 if node in supported else -1
        stages[node] = max((stages[p] + (node in supported and p not in supported) for p in before), default=first)
    return stages


def _delay_light_nodes(offloaded: list[Node], stages: dict[Node, int]) -> None:
    """Move work that follows no heavy node in its own stage to the stage that uses it, which saves a boundary."""
    anchored: set[Node] = set()
    for node in offloaded:
        if is_heavy(node) or any(other in anchored and stages[other] == stages[node] for other in producers(node)):
            anchored.add(node)
    for node in reversed(offloaded):
        if node not in anchored:
            stages[node] = min((stages[other] for other in consumers(node) if other in stages), default=stages[node])


def _cut_evenly(nodes: list[Node], limit: int | None) -> list[list[Node]]:
    count = math.ceil(len(nodes) / limit) if limit else 1
    return [nodes[len(nodes) * i // count : len(nodes) * (i + 1) // count] for i in range(count)]
