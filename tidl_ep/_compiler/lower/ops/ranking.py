"""Operators that order values along an axis, and CumSum."""

import numpy as np

from ...graph.ir import FLOAT, INDEX, Shape
from ...read.source import Node, require
from ..builder import Builder
from ._arguments import planned
from ._functions import require_float
from ._layers import sizes_tensor, static_sizes
from ._lines import Lines
from .registry import lowers


@lowers("ArgMax", "ArgMin")
def arg_extreme(builder: Builder, node: Node) -> None:
    """Floats and uint8, along any axis."""
    x, keep = node.input(), bool(node.attributes.get("keepdims", 1))
    if x.dtype != np.uint8:
        require_float(x)
    lines = Lines.along(builder, x, [node.attributes.get("axis", 0)])
    order = {"largest": int(node.op_type == "ArgMax"), "last": int(bool(node.attributes.get("select_last_index", 0)))}
    shape = lines.shape_with(*[1] * keep)
    result = builder.layer("arg_extreme", [lines.tensor], shape, INDEX, axes=lines.axes, keep_axes=int(keep), **order)
    builder.write(node.output(), result, lines.reduced_layout(keep))


@lowers("TopK")
def top_k(builder: Builder, node: Node) -> None:
    """Floats, along any axis. K is constant or computed from shapes. The results are always sorted."""
    require_float(node.input())
    lines = Lines.along(builder, node.input(), [node.attributes.get("axis", -1)])
    count = planned(builder, node.input(1)) if node.opset >= 10 else sizes_tensor(builder, [node.attributes["k"]])
    known = static_sizes(builder, count)
    require(len(known) == 1, "its K is not one number")
    shape, largest = lines.shape_with(*known), int(bool(node.attributes.get("largest", 1)))
    outputs: list[tuple[Shape, np.dtype]] = [(shape, FLOAT), (shape, INDEX)]
    results = builder.layer_with_outputs("top_k", [lines.tensor, count], outputs, axes=lines.axes, largest=largest)
    for value, tensor in zip(node.outputs, results, strict=False):
        if value:
            builder.write(value, tensor, lines.layout)


@lowers("CumSum")
def cumulative_sum(builder: Builder, node: Node) -> None:
    """Floats, along a constant axis."""
    require_float(node.input())
    axes = node.input(1).require_constant("axis").ravel().tolist()
    require(len(axes) == 1, "it does not have one axis")
    lines = Lines.along(builder, node.input(), axes)
    flags = {key: int(bool(node.attributes.get(key, 0))) for key in ("exclusive", "reverse")}
    builder.write(node.output(), lines.map(builder, "cumulative_sum", **flags), lines.layout)
