"""Shapes as values, the tensors that are made from them, and the comparisons and logic of shape arithmetic."""

import numpy as np

from ...graph.ir import FLOAT, INDEX, Tensor, constant, step
from ...graph.layouts import onnx_order
from ...read.source import Node, require
from ..builder import ELEMENT_TYPES, Builder
from ._arguments import planned
from ._functions import require_exact, require_float, truth_values, unquantized
from ._layers import arange, cast, expand, integer_op, reshape, scalar, shape_of, size_of
from .registry import lowers

# The integer operation, and whether the operands change places.
_COMPARISONS = {
    "Equal": ("equal", False),
    "Less": ("less", False),
    "Greater": ("less", True),
    "LessOrEqual": ("less_equal", False),
    "GreaterOrEqual": ("less_equal", True),
}
_LOGIC = ("And", "Or", "Xor", "Not", "BitwiseAnd", "BitwiseOr", "BitwiseXor")


@lowers("Shape")
def shape(builder: Builder, node: Node) -> None:
    """Any range of axes."""
    x = node.input()
    layout = builder.layout_of(x)
    axes = range(x.rank)[node.attributes.get("start") : node.attributes.get("end")]
    builder.write(node.output(), shape_of(builder, builder.read(x, layout), [layout.index(axis) for axis in axes]))


@lowers("Size")
def size(builder: Builder, node: Node) -> None:
    """Any input."""
    x = node.input()
    count = size_of(builder, builder.read(x, builder.layout_of(x)), *range(x.rank))
    builder.write(node.output(), scalar(builder, count))


@lowers("ConstantOfShape")
def constant_of_shape(builder: Builder, node: Node) -> None:
    """The shape is constant or computed from shapes."""
    value = node.attributes.get("value", np.float32(0)).reshape(())
    fill = constant(value.astype(INDEX) if value.dtype == np.bool_ else value)
    require(fill.dtype in ELEMENT_TYPES, f"its value has the type {fill.dtype}")
    builder.write(node.output(), expand(builder, fill, planned(builder, node.input())))


@lowers("Range")
def range_(builder: Builder, node: Node) -> None:
    """The bounds and the step are constant or computed from shapes."""
    bounds = [planned(builder, node.input(position)) for position in range(3)]
    builder.write(node.output(), builder.layer("range", bounds, (None,), bounds[0].dtype))


@lowers("Trilu")
def triangle(builder: Builder, node: Node) -> None:
    """Upper or lower, from any diagonal."""
    x, given = builder.read(node.input()), node.optional(1)
    require(len(x.shape) >= 2, "its input is not a matrix")
    columns, rows = (arange(builder, size_of(builder, x, len(x.shape) - back)) for back in (1, 2))
    diagonals = integer_op(builder, "sub", columns, reshape(builder, rows, [-1, 1]))
    first = reshape(builder, builder.read(given), []) if given else 0
    ordered = (first, diagonals) if node.attributes.get("upper", 1) else (diagonals, first)
    kept = integer_op(builder, "less_equal", *ordered)
    if x.dtype == FLOAT:
        mask = unquantized(builder, cast(builder, kept, FLOAT))
        builder.write(node.output(), builder.elementwise(step("select", mask, x, 0)))
    else:
        builder.write(node.output(), integer_op(builder, "select", kept, x, 0))


@lowers(*_COMPARISONS)
def compare(builder: Builder, node: Node) -> None:
    """On integers and exact floats."""
    op, swapped = _COMPARISONS[node.op_type]
    a, b = map(builder.read, node.reads[:: -1 if swapped else 1])
    for value in node.reads:
        require_exact(builder, value, onnx_order(value.rank))
    if a.dtype != FLOAT:
        builder.write(node.output(), integer_op(builder, op, a, b))
        return
    test = step("max", step("less", a, b), step("equal", a, b)) if op == "less_equal" else step(op, a, b)
    builder.write(node.output(), truth_values(builder, test))


@lowers("IsNaN")
def is_nan(builder: Builder, node: Node) -> None:
    """On exact floats, and on the result of a Softmax, as PyTorch exports attention."""
    x, layout = node.input(), builder.layout_of(node.input())
    require_float(x)
    tensor = builder.read(x, layout)
    if x.producer and x.producer.known_type == "Softmax":
        tensor.exact = True  # fixed point has no NaN
    else:
        require_exact(builder, x)
    builder.write(node.output(), truth_values(builder, step("sub", 1, step("equal", tensor, tensor))), layout)


@lowers(*_LOGIC)
def logic(builder: Builder, node: Node) -> None:
    """On truth values, and on sizes and indices."""
    op = node.op_type.removeprefix("Bitwise").lower()
    operands = _shape_operands(builder, node) if node.op_type.startswith("Bitwise") else map(builder.read, node.reads)
    builder.write(node.output(), integer_op(builder, op, *operands))


@lowers("Mod")
def modulo(builder: Builder, node: Node) -> None:
    """On sizes and indices."""
    require(node.input().dtype != FLOAT, "the remainder of floats jumps, and the engine has none")
    op = "fmod" if node.attributes.get("fmod", 0) else "mod"
    builder.write(node.output(), integer_op(builder, op, *_shape_operands(builder, node)))


def _shape_operands(builder: Builder, node: Node) -> list[Tensor]:
    require(node.takes_integers, "it works on data, and the engine does so only on shapes")
    return [builder.read(value) for value in node.reads]
