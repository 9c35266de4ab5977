"""Operators that join, cut or extend tensors. Each works in the layout in which its input is held."""

from collections import Counter
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from ...graph.ir import Tensor
from ...graph.layouts import onnx_order, permuted
from ...read.source import Node, require
from ..builder import Builder
from ._arguments import axes_in, axis_in, given_axes, sizes_in
from ._checks import all_hold, calculate, checked
from ._layers import END, Size, concat, expand, pad, reshape, size_of, sizes_tensor, slice_axes
from .registry import lowers


@lowers("Concat")
def concatenate(builder: Builder, node: Node) -> None:
    """Any axis and any number of inputs."""
    rank = node.input().rank
    require(all(value.rank == rank for value in node.reads), "its inputs differ in rank")
    votes = Counter(builder.layout_of(value) for value in node.reads if not value.from_shapes)
    # In a tie, a layout that a layer has chosen wins over the one in which inputs arrive.
    layout = max(votes, key=lambda held: (votes[held], held != onnx_order(rank)), default=onnx_order(rank))
    axis = layout.index(axis_in(node.attributes["axis"], rank))
    builder.write(node.output(), concat(builder, [builder.read(value, layout) for value in node.reads], axis), layout)


@lowers("Split")
def split(builder: Builder, node: Node) -> None:
    """Equal or given parts. Their sizes are constant or computed from shapes."""
    x, count = node.input(), len(node.outputs)
    layout = builder.layout_of(x)
    tensor, axis = builder.read(x, layout), layout.index(axis_in(node.attributes.get("axis", 0), x.rank))
    size, given = size_of(builder, tensor, axis), node.optional(1)
    do, add = partial(calculate, builder), partial(calculate, builder, "add")
    lengths: list[Size] = sizes_in(builder, given) if given else node.attributes.get("split", [])
    if lengths:
        require(len(lengths) == count, "its parts and its outputs differ in number")
        total = reduce(add, lengths)
        fits = all_hold(builder, [do("equal", total, size), *(do("less_equal", 0, part) for part in lengths)])
        tensor = checked(builder, tensor, fits, "its parts must add up to the axis, {}, but give {}", size, total)
    else:
        lengths = [do("div", add(size, count - 1), count)] * count
        if "num_outputs" in node.attributes:  # the last part may be smaller
            fits = do("less_equal", do("mul", lengths[0], count - 1), size)
        else:
            fits = do("equal", do("mod", size, count), 0)
        tensor = checked(builder, tensor, fits, f"an axis of length {{}} does not divide into {count} parts", size)
    starts: list[Size] = [0, *accumulate(lengths[:-1], add)]
    for value, start, end in zip(node.outputs, starts, [*starts[1:], END], strict=True):
        if value is not None:
            builder.write(value, slice_axes(builder, tensor, [axis], [start], [end]), layout)


@lowers("Slice")
def slice_(builder: Builder, node: Node) -> None:
    """Any step. The axes are constant; the bounds and steps are constant or computed from shapes."""
    x, steps = node.input(), node.optional(4)
    if node.opset < 10:
        starts, ends = node.attributes["starts"], node.attributes["ends"]
    else:
        starts, ends = sizes_in(builder, node.input(1)), sizes_in(builder, node.input(2))
    strides = sizes_in(builder, steps) if steps else [1] * len(starts)
    require(len(starts) == len(ends) == len(strides), "its starts, ends and steps differ in number")
    # ONNX Runtime reads the largest integers as "to the end" in either direction, which ONNX does only forwards.
    for end, stride in zip(ends, strides, strict=True):
        forwards = isinstance(stride, int) and stride > 0
        require(forwards or end not in (END, np.iinfo(np.int32).max), "it steps backwards to the largest integer")
    layout = builder.layout_of(x)
    axes = [layout.index(axis) for axis in axes_in(given_axes(node, 3) or range(len(starts)), x.rank)]
    builder.write(node.output(), slice_axes(builder, builder.read(x, layout), axes, starts, ends, strides), layout)


@lowers("Pad")
def pad_(builder: Builder, node: Node) -> None:
    """Every mode, and negative pads. The axes are constant; the pads are constant or computed from shapes."""
    x, given, mode = node.input(), node.optional(2), node.attributes.get("mode", "constant")
    require(mode in ("constant", "edge", "reflect", "wrap"), f"its mode '{mode}' is unknown")
    amounts = node.attributes["pads"] if node.opset < 11 else sizes_in(builder, node.input(1))
    named = given_axes(node, 3)
    axes = axes_in(range(x.rank) if named is None else named, x.rank)
    require(len(amounts) == 2 * len(axes), "it does not have two pads for each axis")
    layout = builder.layout_of(x)
    pads = [amounts[side + axes.index(axis)] if axis in axes else 0 for side in (0, len(axes)) for axis in layout]
    value = reshape(builder, builder.read(given), []) if given else node.attributes.get("value", 0)
    tensor = builder.read(x, layout)
    if mode == "reflect":
        fits = all_hold(builder, [_can_reflect(builder, tensor, axis, *pads[axis :: x.rank]) for axis in range(x.rank)])
        tensor = checked(builder, tensor, fits, "it reflects more than its input has; use a larger input")
    builder.write(node.output(), pad(builder, tensor, pads, mode, value), layout)


def _can_reflect(builder: Builder, tensor: Tensor, axis: int, front: Size, back: Size) -> Size:
    """ONNX Runtime reflects only once, and only what negative pads have left."""
    do = partial(calculate, builder)
    widest = do("max", front, back)
    if isinstance(widest, int) and widest <= 0:
        return 1
    cut = do("max", do("max", do("sub", 0, front), do("sub", 0, back)), 0)
    return do("less_equal", widest, do("max", do("sub", size_of(builder, tensor, axis), do("add", cut, 1)), 0))


@lowers("Expand")
def broadcast(builder: Builder, node: Node) -> None:
    """The shape is constant or computed from shapes."""
    x, sizes = node.input(), sizes_in(builder, node.input(1))
    added = max(len(sizes) - x.rank, 0)
    held = builder.layout_of(x)
    layout = (*range(added), *(axis + added for axis in held))
    sizes = [1] * (len(layout) - len(sizes)) + sizes
    builder.write(node.output(), expand(builder, builder.read(x, held), permuted(sizes, layout)), layout)


@lowers("Tile")
def tile(builder: Builder, node: Node) -> None:
    """The counts are constant or computed from shapes."""
    x, counts = node.input(), sizes_in(builder, node.input(1))
    require(len(counts) == x.rank, "it does not have one count for each axis")
    layout = builder.layout_of(x)
    tensor, repeats = builder.read(x, layout), permuted(counts, layout)
    pairs = zip(tensor.shape, repeats, strict=True)
    shape = tuple(None if size is None or isinstance(count, Tensor) else size * count for size, count in pairs)
    inputs = [tensor, sizes_tensor(builder, repeats)]
    builder.write(node.output(), builder.layer("tile", inputs, shape, tensor.dtype), layout)
