"""Reads the axes and sizes that moving operators take, from inputs or, in older opsets, from attributes."""

from collections.abc import Iterable

from ...graph.ir import Tensor
from ...read.source import Node, Value, require
from ..builder import Builder
from ._layers import Size, gather, sizes_tensor, static_sizes


def axis_in(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def axes_in(axes: Iterable[int], rank: int) -> list[int]:
    result = [axis_in(axis, rank) for axis in axes]
    require(len(set(result)) == len(result), "it names an axis twice")
    return result


def given_axes(node: Node, position: int) -> list[int] | None:
    value = node.optional(position)
    return node.attributes.get("axes") if value is None else value.require_constant("list of axes").ravel().tolist()


def planned(builder: Builder, value: Value) -> Tensor:
    """A value that decides a shape, and so must be known before the run."""
    require(value.from_shapes, f"'{value.name}' depends on data, and so would its output's shape", "make it a constant")
    return builder.read(value)


def sizes_in(builder: Builder, value: Value) -> list[Size]:
    """The elements one by one, so that they can be put in the order of a layout."""
    tensor = sizes_tensor(builder, planned(builder, value))
    known = static_sizes(builder, tensor)
    return [gather(builder, tensor, [i], 0) if size is None else size for i, size in enumerate(known)]
