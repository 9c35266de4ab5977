"""Operators that read or write by indices, which may come from data. One that is out of range is an error."""

import numpy as np

from ...graph.ir import INDEX, Tensor
from ...graph.layouts import Layout
from ...read.source import Node, require
from ..builder import Builder
from ._arguments import axis_in
from ._layers import cast, gather, require_rank
from .registry import lowers


@lowers("Gather")
def gather_slices(builder: Builder, node: Node) -> None:
    """Any axis, and indices of any rank."""
    x, indices = node.input(), node.input(1)
    axis, held = axis_in(node.attributes.get("axis", 0), x.rank), builder.layout_of(x)
    layout = [other if other < axis else other + indices.rank - 1 for other in held]
    position = held.index(axis)
    layout[position : position + 1] = range(axis, axis + indices.rank)
    builder.write(node.output(), gather(builder, builder.read(x, held), builder.read(indices), position), tuple(layout))


@lowers("GatherElements")
def gather_elements(builder: Builder, node: Node) -> None:
    """Any axis."""
    layout, axis = _elements_layout(builder, node)
    data, indices = _data_and_indices(builder, node, layout)
    result = builder.layer("gather_elements", [data, indices], indices.shape, data.dtype, axis=axis)
    builder.write(node.output(), result, layout)


@lowers("GatherND")
def gather_nd(builder: Builder, node: Node) -> None:
    """Any number of batch axes. The last size of the indices is static."""
    x, indices = node.input(), cast(builder, builder.read(node.input(1)), INDEX)
    batch_axes, depth = node.attributes.get("batch_dims", 0), indices.channels
    require(depth is not None, "the last size of its indices may change")
    if indices.shape and not batch_axes and depth == x.rank:  # to pick single elements, only the indices need to move
        data, indices = builder.read(x, builder.layout_of(x)), gather(builder, indices, builder.layout_of(x), -1)
    else:
        data = builder.read(x)
    shape = indices.shape[:-1] + data.shape[batch_axes + depth :]
    require_rank(len(shape))
    builder.write(node.output(), builder.layer("gather_nd", [data, indices], shape, data.dtype, batch_axes=batch_axes))


@lowers("Scatter", "ScatterElements")
def scatter_elements(builder: Builder, node: Node) -> None:
    """Any axis and every reduction."""
    layout, axis = _elements_layout(builder, node)
    _scatter(builder, node, "scatter_elements", layout, axis=axis)


@lowers("ScatterND")
def scatter_nd(builder: Builder, node: Node) -> None:
    """Every reduction."""
    _scatter(builder, node, "scatter_nd", None, batch_axes=0)


def _elements_layout(builder: Builder, node: Node) -> tuple[Layout, int]:
    x = node.input()
    require(all(value.rank == x.rank for value in node.reads), "its inputs differ in rank")
    layout = builder.layout_of(x)
    return layout, layout.index(axis_in(node.attributes.get("axis", 0), x.rank))


def _data_and_indices(builder: Builder, node: Node, layout: Layout | None) -> tuple[Tensor, Tensor]:
    return builder.read(node.input(), layout), cast(builder, builder.read(node.input(1), layout), INDEX)


def _scatter(builder: Builder, node: Node, kind: str, layout: Layout | None, **attributes: int) -> None:
    reduction = node.attributes.get("reduction", "none")
    require(reduction in ("none", "add", "mul", "min", "max"), f"its reduction '{reduction}' is unknown")
    require(reduction == "none" or node.input().dtype != np.bool_, "it reduces truth values")
    data, indices = _data_and_indices(builder, node, layout)
    inputs = [data, indices, builder.read(node.input(2), layout)]
    result = builder.layer(kind, inputs, data.shape, data.dtype, reduction=reduction, **attributes)
    builder.write(node.output(), result, layout)
