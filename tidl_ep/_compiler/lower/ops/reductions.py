"""Reductions, global pooling and softmax."""

from collections.abc import Sequence

import numpy as np

from ...graph.ir import FLOAT, INDEX, Tensor, step
from ...read.source import Node, require
from ..builder import Builder
from ._arguments import axis_in, given_axes
from ._functions import require_float, unquantized
from ._layers import cast, keep_axes
from ._lines import Lines
from .registry import lowers

FOLDS = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "product",
    "ReduceSumSquare": "sum_of_squares",
}
INTEGER_REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd")


@lowers(*FOLDS, "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
def reduction(builder: Builder, node: Node) -> None:
    """Floats, along any constant axes. Sum, Prod, Max and Min also take sizes, indices and cast truth values."""
    x, keep = node.input(), bool(node.attributes.get("keepdims", 1))
    lines = Lines.along(builder, x, _reduced_axes(node))
    is_count = x.producer and x.producer.known_type == "Cast" and x.producer.input().dtype == np.bool_
    folds_integers = (node.takes_integers or is_count) and node.op_type in INTEGER_REDUCTIONS
    if folds_integers and x.dtype is not None and x.dtype.kind == "i":
        result = cast(
            builder, lines.reduce(builder, FOLDS[node.op_type], cast(builder, lines.tensor, INDEX), keep), x.dtype
        )
    else:
        require_float(x)
        result = _reduce_floats(builder, lines, node.op_type, keep)
    builder.write(node.output(), result, lines.reduced_layout(keep))


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(builder: Builder, node: Node) -> None:
    """Floats, with any number of spatial axes."""
    x = node.input()
    require_float(x)
    lines = Lines.along(builder, x, range(2, x.rank))
    if node.op_type == "GlobalLpPool":
        power = node.attributes.get("p", 2)
        require(power > 0, "its p is not positive")
        powers = unquantized(builder, step("pow", step("abs", lines.tensor), power))
        result = builder.elementwise(step("pow", unquantized(builder, lines.reduce(builder, "sum", powers)), 1 / power))
    else:
        result = lines.reduce(builder, "max" if node.op_type == "GlobalMaxPool" else "mean")
    builder.write(node.output(), result, lines.layout)


@lowers("Softmax", "LogSoftmax")
def softmax(builder: Builder, node: Node) -> None:
    """Floats, along any axis."""
    x = node.input()
    require_float(x)
    axis = axis_in(node.attributes.get("axis", -1 if node.opset >= 13 else 1), x.rank)
    lines = Lines.along(builder, x, [axis] if node.opset >= 13 else range(axis, x.rank))
    if node.op_type == "Softmax":
        result = lines.map(builder, "softmax")
    else:
        shift, total = _shifted_exponentials(builder, lines)
        result = builder.elementwise(
            step("sub", step("sub", lines.tensor, shift), unquantized(builder, step("log", total)))
        )
    builder.write(node.output(), result, lines.layout)


def _reduced_axes(node: Node) -> Sequence[int]:
    axes = given_axes(node, 1) or []
    return axes if axes or node.attributes.get("noop_with_empty_axes", 0) else range(node.input().rank)


def _reduce_floats(builder: Builder, lines: Lines, op_type: str, keep: bool) -> Tensor:
    if op_type in FOLDS:
        return lines.reduce(builder, FOLDS[op_type], keep_axes=keep)
    if op_type == "ReduceL1":
        return lines.reduce(builder, "sum", unquantized(builder, step("abs", lines.tensor)), keep)
    if op_type == "ReduceLogSumExp":
        shift, total = _shifted_exponentials(builder, lines)
        result = builder.elementwise(step("add", step("log", total), shift))
        return (
            result if keep else keep_axes(builder, result, [*range(lines.first), *range(lines.end, len(lines.layout))])
        )
    fold, last = ("sum_of_squares", "sqrt") if op_type == "ReduceL2" else ("sum", "log")
    return builder.elementwise(step(last, unquantized(builder, lines.reduce(builder, fold, keep_axes=keep))))


def _shifted_exponentials(builder: Builder, lines: Lines) -> tuple[Tensor, Tensor]:
    """A finite shift that keeps the exponentials from overflowing, and their sum."""
    largest, limit = unquantized(builder, lines.reduce(builder, "max")), float(np.finfo(FLOAT).max)
    shift = unquantized(builder, step("clamp", largest, -limit, limit))
    exponentials = unquantized(builder, step("exp", step("sub", lines.tensor, shift)))
    return shift, unquantized(builder, lines.reduce(builder, "sum", exponentials))
