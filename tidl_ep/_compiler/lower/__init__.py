"""Turns a group of ONNX nodes into a float graph for the engine."""

from ..graph.ir import FLOAT, Graph, Tensor
from ..graph.layouts import onnx_order
from ..read.forms import DEFINITIONS
from ..read.source import Group, Node, UnsupportedError, Value, require
from .builder import Builder
from .ops import LOWERINGS
from .ops.registry import Lowering

TIED_TO_CPU = (
    "the file was saved after ONNX Runtime's layout optimisations, which tie it to one CPU's memory layout",
    "use the original model, or save it at ORT_ENABLE_EXTENDED or below",
)


def lower(group: Group) -> Graph:
    """The graph's inputs and outputs are the group's, in its order, with their axes in ONNX's order."""
    builder, group = Builder(), group.plain
    inputs = [builder.read(value) if value.constant is None else _unread_input(value) for value in group.inputs]
    for node in group.nodes:
        lower_node(builder, node)
    graph = builder.graph
    graph.inputs = inputs
    graph.needs_headroom = any(value.after_branch and value.dtype == FLOAT for value in group.inputs)
    graph.outputs = [_own_output(builder, value) for value in group.outputs]
    _credit_free_nodes(builder, group.nodes)
    return graph


def lower_node(builder: Builder, node: Node) -> None:
    """Raises UnsupportedError if the node must stay on the CPU."""
    if node.is_folded:
        return
    if node.obstacle:
        raise node.obstacle
    if (node.domain, node.op_type) not in DEFINITIONS:
        _lowering_of(node)
    for part in (part for part in node.plain if not part.is_folded):
        builder.node = part
        _lowering_of(part)(builder, part)
        for value in part.writes:
            require(builder.holds(value) or not value.is_used, f"its output '{value.name}' is not supported")


def _lowering_of(node: Node) -> Lowering:
    if lowering := LOWERINGS.get((node.domain, node.op_type)):
        return lowering
    if node.bodies and node.known_type in ("If", "Loop", "Scan"):
        raise UnsupportedError(
            "ONNX Runtime runs the control flow; the nodes in its bodies have their own places", "none is needed"
        )
    if node.is_tied_to_cpu:
        raise UnsupportedError(*TIED_TO_CPU)
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    raise UnsupportedError(f"the engine has no {operator}", "express it with operators that docs/operators.md lists")


def _unread_input(value: Value) -> Tensor:
    assert value.dtype is not None
    return Tensor(value.name, value.shape, value.dtype, onnx_name=value.name, layout=onnx_order(value.rank))


def _credit_free_nodes(builder: Builder, nodes: list[Node]) -> None:
    """A node that needed no layer, such as Identity, is counted with the layer that computes its value, or else
    with the first that reads it."""
    producers, readers = builder.graph.producers(), builder.graph.consumers()
    for node in nodes:
        for value in filter(builder.holds, node.writes):
            tensor = builder.read(value, builder.layout_of(value))
            if tensor.onnx_name == value.name:
                continue
            if tensor in producers:
                producers[tensor].onnx_names.append(value.name)
            for layer in [producers[tensor]] if tensor in producers else readers[tensor][:1]:
                layer.nodes = list(dict.fromkeys([*layer.nodes, node.name]))


def _own_output(builder: Builder, value: Value) -> Tensor:
    """Copy the value, since it may share its tensor with an input or another output. A pass drops needless copies."""
    builder.node = value.producer
    source = builder.read(value)
    tensor = builder.layer("elementwise" if source.dtype == FLOAT else "cast", [source], source.shape, source.dtype)
    tensor.name, tensor.onnx_name, tensor.layout = value.name, value.name, onnx_order(value.rank)
    tensor.exact = source.exact
    return tensor
