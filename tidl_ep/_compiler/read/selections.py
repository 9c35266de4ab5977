"""Finds the nodes around a selection of rows, such as a detector's tail.

Elsewhere the engine leaves comparisons and arithmetic on indices to the CPU. Here they are the whole point, and the
floats that they meet are as good as the outputs of a subgraph.
"""

from collections.abc import Sequence

from .source import Node

SELECTIONS = frozenset({"NonMaxSuppression", "NonZero", "Compress"})

_WEIGHTED = frozenset({"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN"})


def mark_selecting(nodes: Sequence[Node]) -> None:
    """Those that lead to or from a selection without passing weights, unless they give floats that reach any."""
    selections = {node for node in nodes if node.known_type in SELECTIONS and not node.writes[0].from_shapes}
    before, behind, before_weights = set(selections), set(selections), set[Node]()
    for node in nodes if selections else ():
        if node.known_type not in _WEIGHTED and any(value.producer in behind for value in node.reads):
            behind.add(node)
    for node in reversed(nodes) if selections else ():
        readers = {reader for value in node.writes for reader in value.consumers}
        gives_floats = any(value.dtype is not None and value.dtype.kind == "f" for value in node.writes)
        if node.known_type in _WEIGHTED or (gives_floats and readers & before_weights):
            before_weights.add(node)
        if node.known_type not in _WEIGHTED and readers & before:
            before.add(node)
        node.is_selecting = (node in before or node in behind) and node not in before_weights
