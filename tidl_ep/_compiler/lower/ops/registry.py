"""The table of supported operators.

A lowering is its own support rule: it raises UnsupportedError for a form that it cannot get exactly right, and the
partitioner finds out by trying it. Its docstring states its limits, and becomes its row in docs/operators.md.
"""

from collections.abc import Callable

from ...read.source import Node
from ..builder import Builder

Lowering = Callable[[Builder, Node], None]

LOWERINGS: dict[tuple[str, str], Lowering] = {}  # by domain and operator type


def lowers(*op_types: str, domain: str = "") -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update({(domain, op_type): lowering for op_type in op_types})
        return lowering

    return register
