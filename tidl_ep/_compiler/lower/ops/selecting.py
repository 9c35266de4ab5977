"""Operators whose number of results the data decides. What follows them is planned once that number is known."""

import numpy as np

from ...graph.ir import FLOAT, INDEX, Tensor, constant
from ...read.source import Node, require
from ..builder import Builder
from ._arguments import axis_in
from ._functions import require_exact, require_float
from ._layers import gather, reshape, size_of, slice_axes
from .registry import lowers


@lowers("NonMaxSuppression")
def non_max_suppression(builder: Builder, node: Node) -> None:
    """Both forms of box. The limit and the thresholds may be variable. See [detectors](detectors.md)."""
    boxes, scores, centred = node.input(), node.input(1), node.attributes.get("center_point_box", 0)
    require_float(boxes, scores)
    require(boxes.rank == scores.rank == 3 and centred in (0, 1), "its inputs or its form of box are not valid")
    for value in filter(None, node.inputs[2:]):
        require(set(value.shape) <= {1, None}, f"'{value.name}' is not one number")
    most, overlap, threshold = (value and builder.read(value) for value in map(node.optional, (2, 3, 4)))
    settings = [most or constant(np.zeros((), INDEX)), overlap or constant(np.zeros((), FLOAT))]
    # Heads give the classes side by side, and transposing them would take longer than the suppression.
    classes_last = builder.layout_of(scores)[-1] == 1
    inputs = [builder.read(boxes), builder.read(scores, (0, 2, 1) if classes_last else None), *settings]
    inputs += [threshold] if threshold else []
    rows = builder.layer("suppression", inputs, (None, 3), INDEX, centred=centred, classes_last=int(classes_last))
    builder.write(node.output(), rows)


@lowers("NonZero")
def non_zero(builder: Builder, node: Node) -> None:
    """Any input but a scalar."""
    x = node.input()
    require(x.rank > 0, "its input is a scalar")
    if x.dtype == FLOAT:
        require_exact(builder, x)
    builder.write(node.output(), _places_not_zero(builder, builder.read(x)), (1, 0))


@lowers("Compress")
def compress(builder: Builder, node: Node) -> None:
    """Along any axis, or none."""
    x, condition = node.input(), node.input(1)
    require(condition.rank == 1, "its condition is not a vector")
    if "axis" in node.attributes:
        layout = builder.layout_of(x)
        data, axis = builder.read(x, layout), layout.index(axis_in(node.attributes["axis"], x.rank))
    else:
        layout, data, axis = (0,), reshape(builder, builder.read(x), [-1]), 0
    wanted = slice_axes(builder, builder.read(condition), [0], [0], [size_of(builder, data, axis)])
    indices = reshape(builder, _places_not_zero(builder, wanted), [-1])
    builder.write(node.output(), gather(builder, data, indices, axis), layout)


def _places_not_zero(builder: Builder, tensor: Tensor) -> Tensor:
    return builder.layer("nonzero", [tensor], (None, len(tensor.shape)), INDEX)
