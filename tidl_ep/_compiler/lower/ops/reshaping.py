"""Operators that keep every element, and can mostly leave it where it is.

A reshape turns groups of input axes into groups of output axes. It moves nothing if the axes of each group lie side by
side in the layout in which the input is held, whatever the order of the groups.
"""

from collections.abc import Sequence
from itertools import count, pairwise
from math import prod

import numpy as np

from ...graph.ir import Tensor
from ...graph.layouts import Layout, channels_last, onnx_order, permuted
from ...read.source import Node, UnsupportedError, Value, require
from ..builder import Builder
from ._arguments import axes_in, axis_in, given_axes, sizes_in
from ._checks import all_hold, calculate, checked
from ._layers import Size, depth_to_space, gather, reshape, size_of, space_to_depth
from ._sizes import Entry, axes_of, entries_of, producer_of
from .registry import lowers

_Factors = tuple[int, ...]  # one size, as in Value.factored_shape
_UNRELATED = count()


@lowers("Transpose")
def transpose(builder: Builder, node: Node) -> None:
    """Any permutation. Nothing moves until another operator needs the new order."""
    x = node.input()
    order = axes_in(node.attributes.get("perm", range(x.rank)[::-1]), x.rank)
    require(len(order) == x.rank, "its permutation leaves out an axis")
    layout = builder.layout_of(x)
    builder.write(node.output(), builder.read(x, layout), tuple(order.index(axis) for axis in layout))


@lowers("Reshape")
def reshape_to(builder: Builder, node: Node) -> None:
    """The shape is constant or computed from shapes."""
    sizes = sizes_in(builder, node.input(1))
    copied = 0 if node.attributes.get("allowzero", 0) else node.input().rank
    _regroup(builder, node, sizes, [axis if axis < copied else None for axis in range(len(sizes))])


@lowers("Flatten")
def flatten(builder: Builder, node: Node) -> None:
    """Any axis."""
    x, axis = node.input(), node.attributes.get("axis", 1)
    axis = axis if axis == x.rank else axis_in(axis, x.rank)
    layout = builder.layout_of(x)
    tensor = builder.read(x, layout)
    sizes = [size_of(builder, tensor, *map(layout.index, axes)) for axes in (range(axis), range(axis, x.rank))]
    _regroup(builder, node, sizes, [None, None])


@lowers("Squeeze")
def squeeze(builder: Builder, node: Node) -> None:
    """The axes are constant. Without them, the input's shape must be static."""
    x, axes = node.input(), given_axes(node, 1)
    if not axes:
        require(None not in x.shape, "it has no axes, and its input's sizes may change", "name the axes")
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = [axis_in(axis, x.rank) for axis in axes]
    kept = [axis for axis in range(x.rank) if axis not in axes]
    _regroup(builder, node, [0] * len(kept), kept)


@lowers("Unsqueeze")
def unsqueeze(builder: Builder, node: Node) -> None:
    """The axes are constant."""
    rank, axes = node.input().rank, given_axes(node, 1) or []
    origins: list[int | None] = list(range(rank))
    for axis in sorted(axes_in(axes, rank + len(axes))):
        origins.insert(axis, None)
    _regroup(builder, node, [int(origin is None) for origin in origins], origins)


@lowers("DepthToSpace", "SpaceToDepth")
def move_blocks(builder: Builder, node: Node) -> None:
    """Both modes. CRD needs a static number of channels."""
    x, side, mode = node.input(), node.attributes["blocksize"], node.attributes.get("mode", "DCR")
    require(x.rank == 4 and side > 0 and mode in ("DCR", "CRD"), "its input, block size or mode is not valid")
    image = builder.read(x, channels_last(4))

    def swap_channels(deep: Tensor, *grid: int) -> Tensor:
        if mode == "DCR":
            return deep
        if deep.channels is None:
            raise UnsupportedError("its number of channels may change", "declare it in the model's input")
        return gather(builder, deep, np.arange(deep.channels).reshape(grid).T.ravel().tolist(), -1)

    if node.op_type == "DepthToSpace":
        require((image.channels or 0) % (side * side) == 0, "its channels do not divide into its blocks")
        image = depth_to_space(builder, swap_channels(image, -1, side * side), (side, side))
    else:
        # The layer checks this too, but a convolution may absorb it.
        sizes = [size_of(builder, image, axis) for axis in (1, 2)]
        fits = [calculate(builder, "equal", calculate(builder, "mod", size, side), 0) for size in sizes]
        failure = f"an image of {{}} by {{}} does not divide into blocks of {side}"
        image = checked(builder, image, all_hold(builder, fits), failure, *sizes)
        image = swap_channels(space_to_depth(builder, image, (side, side)), side * side, -1)
    builder.write(node.output(), image, channels_last(4))


def _regroup(builder: Builder, node: Node, sizes: list[Size], zero_copies: Sequence[int | None]) -> None:
    """Reshape the node's input. Where a size is 0, `zero_copies` may name the input's axis whose size it stands for."""
    x, y = node.input(), node.output()
    held = builder.layout_of(x)
    tensor = builder.read(x, held)
    old = list(permuted(axes_of(builder, tensor), [held.index(axis) for axis in range(x.rank)]))
    sizes = [known or size for size, known in zip(sizes, y.known_shape or sizes, strict=True)]
    new = [_entry(builder, size, old, origin) for size, origin in zip(sizes, zero_copies, strict=True)]

    source, target = _layouts(_factored(x), _factored(y), held)
    order = [held.index(axis) for axis in source]
    if source != held and (shuffled := _shuffled_channels(builder, tensor, order, permuted(new, target))):
        builder.write(y, shuffled, target)
        return
    tensor = builder.transpose(tensor, order)
    tensor.exact |= x.from_shapes
    copies = [-1 if origin is None else source.index(origin) for origin in permuted(zero_copies, target)]
    builder.write(y, reshape(builder, tensor, permuted(sizes, target), copies), target)


def _entry(builder: Builder, size: Size, old: list[Entry], origin: int | None) -> Entry:
    entry = (entries_of(builder, size) or [None])[0] if isinstance(size, Tensor) else size
    return None if entry == -1 else old[origin] if entry == 0 and origin is not None else entry


def _factored(value: Value) -> Sequence[_Factors]:
    """A shape that is only declared shares no unknown with any other."""
    if value.factored_shape is not None:
        return value.factored_shape
    return [(1, next(_UNRELATED)) if size is None else (size,) for size in value.shape]


def _layouts(old: Sequence[_Factors], new: Sequence[_Factors], held: Layout) -> tuple[Layout, Layout]:
    """The layouts of input and output between which the reshape moves nothing, as near to `held` as can be."""
    inputs, outputs = ([axis for axis, size in enumerate(sizes) if size != (1,)] for sizes in (old, new))
    if (0,) in old or not inputs or not outputs:
        return held, onnx_order(len(new))

    def place(group: tuple[list[int], list[int]]) -> int:
        """That of its longest axis, which is the dearest to move."""
        return held.index(max(group[0], key=lambda axis: (len(old[axis]), old[axis][0])))

    cuts = _cuts(permuted(old, inputs), permuted(new, outputs))
    groups = sorted(((inputs[a:b], outputs[c:d]) for (a, c), (b, d) in pairwise(cuts)), key=place)
    wanted = (axis for group in groups for axis in group[0])
    source = tuple(next(wanted) if axis in inputs else axis for axis in held)
    return source, _with_unit_axes([axis for group in groups for axis in group[1]], len(new), old[source[-1]] == (1,))


def _cuts(old: Sequence[_Factors], new: Sequence[_Factors]) -> list[tuple[int, int]]:
    """The pairs of positions that provably divide the elements alike: what comes before or after has equal size."""

    def equal(*sides: Sequence[_Factors]) -> bool:
        left, right = ((prod(s[0] for s in side), sorted(u for s in side for u in s[1:])) for side in sides)
        return left == right

    cuts = [(0, 0)]
    for i in range(1, len(old)):
        matches = (j for j in range(cuts[-1][1] + 1, len(new)) if equal(old[:i], new[:j]) or equal(old[i:], new[j:]))
        if j := next(matches, None):
            cuts.append((i, j))
    return [*cuts, (len(old), len(new))]


def _with_unit_axes(order: list[int], rank: int, unit_last: bool) -> Layout:
    """Axes of size 1 may lie anywhere. Choose a common layout, if possible one that keeps the channels the channels."""
    common = [onnx_order(rank), *([channels_last(rank)] if rank > 2 else [])]
    fitting = [layout for layout in common if [axis for axis in layout if axis in order] == order]
    if fitting:
        return max(fitting, key=lambda layout: (layout[-1] not in order) == unit_last)
    return (*(axis for axis in range(rank) if axis not in order), *order)


def _shuffled_channels(builder: Builder, tensor: Tensor, order: list[int], shape: Sequence[Entry]) -> Tensor | None:
    """Splitting the channels, transposing the parts and joining them again is one gather from before the split."""
    split = producer_of(builder, tensor)
    if split is None or split.kind != "reshape":
        return None
    whole = split.inputs[0]
    first = next(position for position, axis in enumerate(order) if position != axis)
    parts = [size or 0 for size in tensor.shape[first:]]
    if whole.channels != prod(parts) or len(whole.shape) != len(shape):
        return None
    # The number of elements stays, so one size may be left open.
    changed = [ours for ours, theirs in zip(shape, axes_of(builder, whole), strict=True) if ours != theirs]
    if changed not in ([], [None]):
        return None
    indices = np.arange(prod(parts)).reshape(parts).transpose([axis - first for axis in order[first:]])
    return gather(builder, whole, indices.ravel().tolist(), -1)
