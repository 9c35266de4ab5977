"""Decides which nodes are quantized, which tensors get a pair, and which of those share a format."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ..calibrate.replay import ancestors
from ..calibrate.statistics import Summary
from ..graph.queries import moved_inputs, moves_data, reals
from ..lower import lower_node
from ..lower.builder import Builder
from ..partition.work import is_heavy
from ..read.source import Node, Value
from .patterns import Function, find_functions, fuses_with_relu
from .prepare import names_of
from .products import Product
from .study import Study

UNLIKE = 8.0  # the ratio of ranges at which one scale costs the smaller three bits
LEAST_MASK = 5e3  # models write -1e4 or less for minus infinity

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_SCORES = ("Sigmoid", "Softmax")


@dataclass(frozen=True)
class Placement:
    nodes: dict[Node, None]  # the quantized ones, in order
    floats: dict[Node, str]  # the others that compute real values, with the reason
    body: set[Node]  # the products, and all that leads to one
    movers: set[Node]  # quantized nodes that only copy elements
    functions: list[Function]
    pairs: dict[Value, Value]  # each tensor that has one, and the tensor whose format it takes
    rounded: list[Value]  # those whose values a format must cover; the rest copy them

    @property
    def members(self) -> dict[Value, list[Value]]:
        """The rounded values, by the tensor whose format they take."""
        members: dict[Value, list[Value]] = {}
        for value in self.rounded:
            members.setdefault(self.pairs[value], []).append(value)
        return members


def place(study: Study, keep_float: Collection[str]) -> Placement:
    graph = study.document.graph
    working = [
        node for node in graph.nodes if any(map(study.is_real, node.reads)) or any(map(study.is_real, node.writes))
    ]
    working = [node for node in working if node.op_type not in ("Shape", "Size")]
    body = ancestors([value for node in working if is_heavy(node) for value in node.writes], set())
    floats = {node: why for node in working if (why := _obstacle(study, node, keep_float))}
    floats |= dict.fromkeys(
        _decoding(study, [n for n in working if body and n not in body], floats),
        "it decodes results, whose parts one scale cannot hold",
    )
    nodes = dict.fromkeys(node for node in working if node not in floats)

    functions = list(find_functions(list(nodes)))
    inner = {node.output() for function in functions for node in function.nodes[:-1]}
    long = {node for function in functions if len(function.nodes) > 1 for node in function.nodes}
    inner |= {n.output() for n in nodes if fuses_with_relu(n, nodes.keys() - long) and n not in long}
    movers = {node for node in nodes if _only_moves(node)}
    pairs = {
        v: v for node in nodes for v in node.reads + node.writes if study.is_real(v) and v.is_used and v not in inner
    }
    rounded = dict.fromkeys(pairs)

    for node in nodes:
        sources = [value for value in dict.fromkeys(node.reads) if value in pairs]
        if node.op_type == "Concat" and node.output() in pairs:
            # What only it reads is rounded once, to its scale.
            pairs |= {v: node.output() for v in sources if v in rounded and v.consumers == [node] and not v.is_output}
        elif node in movers and len(sources) == 1:
            for value in filter(pairs.__contains__, node.writes):
                pairs[value] = sources[0]
                del rounded[value]

    def leader(value: Value) -> Value:
        while pairs[value] is not value:
            value = pairs[value]
        return value

    floats = {node: floats[node] for node in working if node in floats}
    return Placement(nodes, floats, body, movers, functions, {value: leader(value) for value in pairs}, list(rounded))


def _obstacle(study: Study, node: Node, keep_float: Collection[str]) -> str | None:
    if names_of(node).intersection(keep_float):
        return "it was asked for"
    if node in study.refusals:
        return study.refusals[node]
    if Product.of(node) and not study.is_real(node.input()):
        return "it multiplies sizes, not data"
    for value in filter(study.is_real, node.reads + node.writes):
        if value.is_used and (value not in study.holders or not np.isfinite(study.reach(value))):
            return f"'{value.name}' has no finite range"
        if value.is_used and _holds_mask(study.statistics[study.holders[value].tensor]):
            return f"'{value.name}' holds a mask, beside which its other values would vanish"
    return None


def _holds_mask(summary: Summary) -> bool:
    return bool(summary.below.first.max() > max(LEAST_MASK, UNLIKE**2 * summary.above.first.max()))


def _decoding(study: Study, tail: list[Node], floats: Collection[Node]) -> Iterator[Node]:
    """Behind the last product: from where anchors are applied, or unlike things such as boxes and scores are joined."""
    decoded: set[Value] = set()
    for node in tail:
        if decoded.intersection(node.reads) or (node not in floats and _decodes(study, node)):
            decoded.update(node.writes)
            yield from () if node in floats else [node]


def _decodes(study: Study, node: Node) -> bool:
    sources = list(filter(study.is_real, node.reads))
    makers = [value.producer.op_type if value.producer else "" for value in sources]
    if node.op_type == "Concat" and sources:
        reaches = list(map(study.reach, sources))
        return max(reaches) > UNLIKE * min(reaches) or len({maker in _SCORES for maker in makers}) > 1
    has_table = any(value.constant is not None and value.constant.size > 1 for value in node.reads)
    return node.op_type in ("Exp", "NonMaxSuppression") or (
        node.op_type in _ARITHMETIC and has_table and makers != ["MatMul"]
    )


def _only_moves(node: Node) -> bool:
    """A constant that it adds, such as a padding other than zero, may lie outside its input's range."""
    if Product.of(node):
        return False
    lower_node(builder := Builder(), node)
    layers = [layer for layer in builder.graph.layers if reals(layer.outputs)]
    adds = any(tensor.constant is not None for layer in layers if moves_data(layer) for tensor in moved_inputs(layer))
    return (
        all(map(moves_data, layers))
        and not adds
        and all(value.dtype == node.input().dtype for value in node.writes if value.is_used)
    )
