"""The runs of nodes that an accelerator's compiler takes as one layer, so that no pair may stand inside them."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from ..read.source import Node, Value

_POINTWISE = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sqrt", "Exp", "Erf", "Relu", "LeakyRelu", "Clip", "Elu", "Selu"}
    | {"Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Gelu", "Mish"}
)
_TAKE_RELU = frozenset({"Conv", "ConvTranspose", "Gemm", "Add", "Sub", "Mul", "Div", "BatchNormalization"})
_LONGEST = 16  # nodes; the tanh form of GELU has nine


class Function(NamedTuple):
    """Nodes that depend on one tensor alone."""

    source: Value
    nodes: list[Node]  # the last has the result


def find_functions(nodes: list[Node]) -> Iterator[Function]:
    """Each activation, also one that is spelt out as SiLU and GELU are, and each layer norm that is spelt out."""
    order, taken = {node: index for index, node in enumerate(nodes)}, set[Node]()
    for node in reversed(nodes):
        if node not in taken and (found := _function_ending_at(node, order)):
            taken.update(found.nodes)
            yield found


def is_pointwise(node: Node) -> bool:
    return node.known_type in _POINTWISE and all(v.constant is None or v.constant.size == 1 for v in node.reads)


def fuses_with_relu(node: Node, quantized: Set[Node]) -> bool:
    if node.op_type not in _TAKE_RELU or not (reader := _only_reader(node, quantized)):
        return False
    return reader.op_type == "Relu" or upper_bound_of_relu(reader) is not None


def upper_bound_of_relu(node: Node) -> float | None:
    """For a Clip from zero to a constant."""
    low, high = (value.constant if value else None for value in (node.optional(1), node.optional(2)))
    is_relu = node.op_type == "Clip" and low is not None and not low.any() and high is not None and high.item() > 0
    return float(high.item()) if is_relu and high is not None else None


def _function_ending_at(node: Node, order: Mapping[Node, int]) -> Function | None:
    sources = _variables(node)
    if len(sources) == 1:
        return Function(sources[0], [node]) if is_pointwise(node) else None
    found = _rejoining(node, order) if node.op_type in ("Mul", "Div") else None
    if not found:
        return None
    if all(map(is_pointwise, found.nodes)):
        # HardSwish may end by dividing by six, and GELU by halving.
        reader = _only_reader(node, order.keys())
        scales = reader and reader.op_type in ("Mul", "Div") and is_pointwise(reader) and len(_variables(reader)) == 1
        return Function(found.source, [*found.nodes, reader]) if reader and scales else found
    return _layer_norm(found, order)


def _layer_norm(division: Function, order: Mapping[Node, int]) -> Function | None:
    if division.nodes[-1].op_type != "Div" or all(node.op_type != "Sqrt" for node in division.nodes):
        return None
    source, nodes = division.source, list(division.nodes)
    subtraction = source.producer
    if subtraction and subtraction in order and subtraction.op_type == "Sub" and _stays_within(source, set(nodes)):
        centring = _rejoining(subtraction, order)
        source, nodes = (centring.source, centring.nodes + nodes) if centring else (source, nodes)
    for op_type in ("Mul", "Add"):
        reader = _only_reader(nodes[-1], order.keys())
        nodes += [reader] if reader and reader.op_type == op_type and len(_variables(reader)) == 1 else []
    return Function(source, nodes)


def _rejoining(last: Node, order: Mapping[Node, int]) -> Function | None:
    """Walk back from the node until its branches meet."""
    nodes, frontier = [last], set(_variables(last))
    while len(frontier) > 1 and len(nodes) < _LONGEST:
        latest = max(frontier, key=lambda value: order.get(value.producer, -1) if value.producer else -1)
        node = latest.producer
        if not node or node not in order or not (is_pointwise(node) or node.op_type == "ReduceMean"):
            return None
        if not _stays_within(latest, set(nodes)):
            return None
        nodes.insert(0, node)
        frontier = frontier - {latest} | set(_variables(node))
    return Function(frontier.pop(), nodes) if len(frontier) == 1 and len(nodes) > 1 else None


def _variables(node: Node) -> list[Value]:
    return [value for value in dict.fromkeys(node.reads) if value.constant is None]


def _stays_within(value: Value, nodes: Set[Node]) -> bool:
    return not value.is_output and all(reader in nodes for reader in value.consumers)


def _only_reader(node: Node, among: Set[Node]) -> Node | None:
    result = node.output()
    return result.consumers[0] if len(result.consumers) == 1 and _stays_within(result, among) else None
