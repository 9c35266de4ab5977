"""Cuts a group where it starts to decide, so that each side can be checked on ONNX Runtime's own values."""

import numpy as np

from ..read.selections import SELECTIONS
from ..read.source import Group, Node


def cut_before_decisions(group: Group) -> list[Group]:
    """Nothing, unless the group picks rows by values that it computes itself."""
    nodes = [node for node in group.nodes if not node.is_folded]
    deciding: set[Node] = set()
    for node in nodes:
        decides = _selects(node) or node.known_type == "TopK" or any(value.dtype == np.bool_ for value in node.writes)
        if decides or any(value.producer in deciding for value in node.reads):
            deciding.add(node)
    if len(deciding) == len(nodes) or not any(map(_selects, nodes)):
        return []
    pieces = [Group.of([node for node in nodes if (node in deciding) == side]) for side in (False, True)]
    return [Group(p.nodes, [value for value in p.inputs if value.constant is None], p.outputs) for p in pieces]


def _selects(node: Node) -> bool:
    return node.known_type in SELECTIONS or node.is_detector
