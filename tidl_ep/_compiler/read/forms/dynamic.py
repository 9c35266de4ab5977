"""Finds the dynamic quantizations, and the integer sums, that a model only uses to approximate a product in float.

Dynamic codes are their input over a scale, and a later node multiplies by that scale again. So the plain form may take
the scale to be 1 and the codes to be the input itself. The values in between then differ from the model's: they are
*hidden*, and cannot leave a subgraph.
"""

from collections import Counter
from dataclasses import dataclass, field

from ...graph.ir import FLOAT
from ..source import Node, SourceGraph, Value
from .halves import HALF_TYPES

_SUMS = ("MatMulInteger", "ConvInteger")
# For each operator, the positions of its codes and of their zero points, and then those of its scales.
_PRODUCTS: dict[str, tuple[dict[int, int], tuple[int, ...]]] = {
    **dict.fromkeys(_SUMS, ({0: 2, 1: 3}, ())),
    "MatMulIntegerToFloat": ({0: 4, 1: 5}, (2, 3)),
    "QAttention": ({0: 6}, (3,)),
}


@dataclass
class _Debt:
    """How a hidden value differs from its twin."""

    causes: set[Node]
    powers: Counter[Node] = field(default_factory=Counter)  # of each dynamic quantization's scale


def hidden_values(graph: SourceGraph, kept: set[Node]) -> set[Value]:
    """The `kept` nodes read and write the values that the model says."""
    while True:
        debts, failed = _follow(graph, kept)
        if not failed:
            return set(debts)
        kept = kept | failed


def _follow(graph: SourceGraph, kept: set[Node]) -> tuple[dict[Value, _Debt], set[Node]]:
    debts: dict[Value, _Debt] = {}
    failed: set[Node] = set()
    for node in (node for node in graph.nodes if not node.is_folded):
        owed = [debts[value] for value in node.reads if value in debts]
        debt = _Debt({cause for each in owed for cause in each.causes})
        for each in owed:
            debt.powers.update(each.powers)
        is_settled = not any(debt.powers.values())
        if owed and (node in kept or not _passes_on(node, debts, is_settled)):
            failed |= debt.causes
        elif node in kept:
            continue
        elif node.known_type == "DynamicQuantizeLinear":
            powers = zip(node.outputs, (-1, 1, 0), strict=False)
            debts |= {value: _Debt({node}, Counter({node: power})) for value, power in powers if value}
        elif node.known_type in _SUMS:
            debts[node.output()] = _Debt(debt.causes | {node}, debt.powers)
        elif not is_settled:
            debts[node.output()] = debt
    return debts, failed.union(*(debt.causes for value, debt in debts.items() if value.is_output))


def _passes_on(node: Node, debts: dict[Value, _Debt], is_settled: bool) -> bool:
    """Whether the node's result is in proportion to each hidden value that it reads."""
    if node.known_type in ("Mul", "Cast"):
        is_real = node.output().dtype in (FLOAT, *HALF_TYPES)
        return is_real and not any(value in debts and _is_code(value) for value in node.reads)
    if node.known_type not in _PRODUCTS or not (is_settled or node.known_type in _SUMS):
        return False
    operands, scales = _PRODUCTS[node.known_type]
    expected = set(scales)
    for position, zero_position in operands.items():
        codes, zero = node.optional(position), node.optional(zero_position)
        if codes and codes.producer and codes in debts:
            if zero is None or codes.producer.outputs[::2] != [codes, zero]:
                return False
            expected |= {position, zero_position}
    return all(position in expected for position, value in enumerate(node.inputs) if value in debts)


def _is_code(value: Value) -> bool:
    node = value.producer
    return node is not None and node.op_type == "DynamicQuantizeLinear" and value is not node.optional_output(1)
