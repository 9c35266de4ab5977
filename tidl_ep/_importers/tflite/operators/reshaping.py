"""Operators that rearrange a whole tensor, or compute with shapes."""

import math

import numpy as np

from ..operation import CHANNELS_FIRST, Operation, Value, native, require, without_axes
from ..reader import MAX_RANK
from .products import as_dilated_convolution
from .registry import converts
from .windows import positive


@converts("RESHAPE")
def _reshape(op: Operation) -> str:
    if op.has(1) and op.rank(1) == 1 and not op.is_constant(1):
        require((rank := op.static_shape(1)[0]) <= MAX_RANK, f"it needs more than {MAX_RANK} axes")
        y = op.node("Reshape", op.read(), op.int64(1))
        op.graph.shapes[y] = (None,) * rank
        return y
    # Older files have the shape as an option, in which [0] is a scalar's.
    sizes = op.integers(1) if op.has(1) and op.rank(1) == 1 else op.option("NewShape", op.operator.outputs[0].shape)
    sizes = [] if list(sizes) == [0] else list(sizes)
    require(
        len(sizes) <= MAX_RANK and 0 not in sizes and abs(math.prod(sizes)) < 1 << 62,
        f"its shape {sizes} is out of range",
    )
    y = op.node("Reshape", op.read(), sizes)
    if None not in op.shape():
        count = math.prod(size or 0 for size in op.graph.shapes[y] or ())
        require(count == math.prod(op.static_shape()), f"{list(op.shape())} cannot become {sizes}")
    return y


@converts("SQUEEZE")
def _squeeze(op: Operation) -> Value:
    x, axes = op.value(), {op.axis(axis) for axis in op.option("SqueezeDims", ())}
    axes = axes or {axis for axis, size in enumerate(op.static_shape()) if size == 1}
    return (
        Value(op.node("Squeeze", x.name, sorted(map(x.order.index, axes))), without_axes(x.order, axes)) if axes else x
    )


converts("EXPAND_DIMS")(lambda op: op.node("Unsqueeze", op.read(), [op.axis(op.integers(1, 1)[0], op.rank() + 1)]))


@converts("TRANSPOSE")
def _transpose(op: Operation) -> Value:
    x, perm = op.value(), [op.axis(axis) for axis in op.integers(1, op.rank())]
    require(sorted(perm) == sorted(x.order), "it must name each axis once")
    return Value(x.name, tuple(map(perm.index, x.order)))


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _depth_and_space(op: Operation) -> Value:
    x, (block,) = op.read(0, CHANNELS_FIRST), positive([op.option("BlockSize")])
    _, height, width, channels = (size or 0 for size in op.shape())
    outwards = op.operator.kind == "DEPTH_TO_SPACE"
    require(not (channels % block**2 if outwards else height % block or width % block), "its block does not fit")
    return Value(op.node("DepthToSpace" if outwards else "SpaceToDepth", x, blocksize=block), CHANNELS_FIRST)


def _blocks_and_margins(op: Operation) -> tuple[list[int], list[int]]:
    """The block, and the margins in the order of ONNX's pads."""
    require(op.rank() in (3, 4), "its input must have three or four axes")
    blocks, margins = positive(op.integers(1, op.rank() - 2)), op.integers(2, 2 * op.rank() - 4)
    require(min(margins) >= 0, "its margins are negative")
    return blocks, [0, *margins[::2], 0, 0, *margins[1::2], 0]


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(op: Operation) -> str:
    blocks, pads = _blocks_and_margins(op)
    batch, *sizes, channels = (sum(three) for three in zip(op.static_shape(), pads, pads[op.rank() :], strict=False))
    require(not any(size % block for size, block in zip(sizes, blocks, strict=True)), "its block does not fit")
    counts, end = [size // block for size, block in zip(sizes, blocks, strict=True)], 2 * len(blocks) + 1
    split = [size for pair in zip(counts, blocks, strict=True) for size in pair]
    x = op.node("Reshape", op.node("Pad", op.read(), pads), [batch, *split, channels])
    x = op.node("Transpose", x, perm=[*range(2, end, 2), 0, *range(1, end, 2), end])
    return op.node("Reshape", x, [-1, *counts, channels])


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(op: Operation) -> Value | str:
    (blocks, crops), (batch, *sizes, channels) = _blocks_and_margins(op), op.static_shape()
    require(batch % math.prod(blocks) == 0, "its block does not fit")
    if dilated := as_dilated_convolution(op):
        return dilated
    count, batch = len(blocks), batch // math.prod(blocks)
    x = op.node("Reshape", op.read(), [*blocks, batch, *sizes, channels])
    interleaved = [axis for index in range(count) for axis in (count + 1 + index, index)]
    shape = [batch, *(size * block for size, block in zip(sizes, blocks, strict=True)), channels]
    x = op.node("Reshape", op.node("Transpose", x, perm=[count, *interleaved, 2 * count + 1]), shape)
    ends = [max(size - crop, 0) for size, crop in zip(shape, crops[count + 2 :], strict=True)]
    return op.node("Slice", x, crops[: count + 2], ends) if any(crops) else x


@converts("TILE")
def _tile(op: Operation) -> Value | str:
    if not op.is_constant(1):
        return op.node("Tile", op.read(), op.int64(1))
    x, counts = op.value(), positive(op.integers(1, op.rank()))
    return Value(op.node("Tile", x.name, [counts[axis] for axis in x.order]), x.order)


def _expanded(op: Operation, x: str, shape: int) -> str:
    require(op.rank(shape) == 1 and op.static_shape(shape)[0] <= MAX_RANK, "its shape is out of range")
    return op.node("Expand", x, op.int64(shape))


converts("BROADCAST_TO")(lambda op: _expanded(op, op.read(), 1))
converts("FILL")(lambda op: _expanded(op, op.read(1), 0))
converts("RANK")(lambda op: op.graph.named(op.name, np.int64(op.rank())))


@converts("RANGE")
def _range(op: Operation) -> str:
    if all(map(op.is_constant, range(3))):
        require(all(op.constant(index).size == 1 for index in range(3)), "it takes three numbers")
        start, limit, delta = (float(op.constant(index).item()) for index in range(3))
        require(delta and 0 < (limit - start) / delta < 1 << 31, "it is empty or too long")
    return op.node("Range", *(op.node("Reshape", op.read(index), []) for index in range(3)))


@converts("SHAPE")
def _shape(op: Operation) -> str:
    if None not in op.shape():
        return op.graph.named(op.name, op.static_shape())
    x = op.value()
    sizes = op.node("Shape", x.name)
    return (
        sizes if x.order == native(op.rank()) else op.node("Gather", sizes, list(map(x.order.index, sorted(x.order))))
    )


@converts("ZEROS_LIKE")
def _zeros_like(op: Operation) -> str:
    sizes = op.node("Shape", op.read()) if None in op.shape() else op.static_shape()
    return op.node("Expand", np.zeros((), op.dtype()), sizes)


@converts("BROADCAST_ARGS")
def _broadcast_arguments(op: Operation) -> str:
    shapes = [positive(op.integers(index)) for index in range(2)]
    rank = max(map(len, shapes))
    return op.graph.named(op.name, np.max([[1] * (rank - len(shape)) + shape for shape in shapes], axis=0))
