"""Rewrites of the float graph. Each is a function that edits the graph and keeps what it computes."""

from collections.abc import Callable

from ..ir import Graph
from .dead_code import remove_dead_layers
from .output_copies import drop_output_copies

PASSES: list[Callable[[Graph], object]] = [remove_dead_layers, drop_output_copies]


def simplify(graph: Graph) -> None:
    for rewrite in PASSES:
        rewrite(graph)
