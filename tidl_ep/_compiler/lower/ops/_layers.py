"""Data movement and integer arithmetic on physical tensors, for all lowerings.

A `Sizes` argument is an int64 tensor of rank 1, or a list that mixes numbers with int64 tensors of one element.
Each function returns its input where it would change nothing, and keeps every size static that can be known.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...graph.ir import FLOAT, INDEX, Shape, Tensor, constant
from ...graph.layouts import broadcast_shape
from ...read.source import UnsupportedError, require
from ..builder import MAX_RANK, Builder
from ._sizes import entries_of, slice_range

Size = int | Tensor
Sizes = Sequence[Size] | Tensor

END = int(np.iinfo(np.int64).max)  # as the end of a slice, the rest of the axis
COMPARISONS = frozenset({"equal", "less", "less_equal"})


def require_rank(rank: int) -> None:
    require(rank <= MAX_RANK, f"it needs a tensor of rank {rank}; the limit is {MAX_RANK}")


def static_sizes(builder: Builder, sizes: Sizes) -> list[int | None]:
    """The entries that are known while compiling, and None for the others."""
    if not isinstance(sizes, Tensor):
        return [static_sizes(builder, size)[0] if isinstance(size, Tensor) else int(size) for size in sizes]
    entries = entries_of(builder, sizes)
    if entries is None:
        raise UnsupportedError(f"the length of '{sizes.name}' is unknown", "declare the shapes of the model's inputs")
    return [entry if isinstance(entry, int) else None for entry in entries]


def sizes_tensor(builder: Builder, sizes: Sizes) -> Tensor:
    """The sizes as one int64 tensor of rank 1."""
    known = static_sizes(builder, sizes)
    if None not in known:
        return constant(np.array(known, INDEX))
    if isinstance(sizes, Tensor):
        return cast(builder, reshape(builder, sizes, [len(known)]), INDEX)
    return concat(builder, [sizes_tensor(builder, size if isinstance(size, Tensor) else [size]) for size in sizes], 0)


def shape_of(builder: Builder, tensor: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The sizes of those axes, by default of all, as an int64 tensor of rank 1."""
    axes = range(len(tensor.shape)) if axes is None else axes
    sizes = [tensor.shape[axis] for axis in axes]
    if None not in sizes:
        return constant(np.array(sizes, INDEX))
    return gather(builder, builder.layer("shape", [tensor], (len(tensor.shape),), INDEX), list(axes), 0)


def size_of(builder: Builder, tensor: Tensor, *axes: int) -> Size:
    """The product of the sizes of those axes: a number if it is static."""
    sizes = [tensor.shape[axis] for axis in axes]
    if None not in sizes:
        return prod(size for size in sizes if size is not None)
    lengths = shape_of(builder, tensor, axes)
    return lengths if len(axes) == 1 else builder.layer("product", [lengths], (1,), INDEX)


def scalar(builder: Builder, size: Size) -> Tensor:
    return reshape(builder, sizes_tensor(builder, [size]), [])


def arange(builder: Builder, size: Size) -> Tensor:
    """The int64 indices from 0 up to the size."""
    bounds = [scalar(builder, bound) for bound in (0, size, 1)]
    return builder.layer("range", bounds, tuple(static_sizes(builder, [size])), INDEX)


def reshape(builder: Builder, tensor: Tensor, shape: Sizes, zero_copies: Sequence[int] | None = None) -> Tensor:
    """One size may be -1. A size of 0 is just that, unless `zero_copies` names, in its place, an axis to copy."""
    sizes = static_sizes(builder, shape)
    require_rank(len(sizes))
    copies = [-1] * len(sizes) if zero_copies is None else list(zero_copies)
    sizes = [tensor.shape[axis] if size == 0 and axis >= 0 else size for size, axis in zip(sizes, copies, strict=True)]
    require(sizes.count(-1) <= 1 and all(size is None or size >= -1 for size in sizes), "its target shape is not valid")
    if -1 in sizes:
        total, rest = _count(tensor.shape), _count([size for size in sizes if size != -1])
        sizes[sizes.index(-1)] = total // rest if total is not None and rest else None
    if None not in sizes:
        require(_count(tensor.shape) in (None, _count(sizes)), f"the shape {tensor.shape} does not fit {tuple(sizes)}")
        if tuple(sizes) == tensor.shape:
            return tensor
        shape = [size for size in sizes if size is not None]
        if tensor.constant is not None:
            return constant(tensor.constant.reshape(np.array(shape, INDEX)), tensor.name)
        copies = [-1] * len(sizes)
    inputs = [tensor, sizes_tensor(builder, shape)]
    attributes = {"zero_copies": copies} if max(copies, default=-1) >= 0 else {}
    return builder.layer("reshape", inputs, tuple(sizes), tensor.dtype, **attributes)


def insert_axes(builder: Builder, tensor: Tensor, position: int, count: int = 1) -> Tensor:
    axes = list(range(len(tensor.shape)))
    return keep_axes(builder, tensor, [*axes[:position], *[None] * count, *axes[position:]])


def keep_axes(builder: Builder, tensor: Tensor, axes: Sequence[int | None]) -> Tensor:
    """Reshape to those of the tensor's axes, where None is a new one of size 1."""
    if list(axes) == list(range(len(tensor.shape))):
        return tensor
    return reshape(builder, tensor, [int(axis is None) for axis in axes], [-1 if a is None else a for a in axes])


def concat(builder: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    if len(tensors) == 1:
        return tensors[0]
    axis %= len(tensors[0].shape)
    columns = list(zip(*(tensor.shape for tensor in tensors), strict=True))
    shape = [next((size for size in column if size is not None), None) for column in columns]
    shape[axis] = None if None in columns[axis] else sum(columns[axis])
    return builder.layer("concat", tensors, tuple(shape), tensors[0].dtype, axis=axis)


def slice_axes(
    builder: Builder, tensor: Tensor, axes: Sequence[int], starts: Sizes, ends: Sizes, steps: Sizes | None = None
) -> Tensor:
    """Bounds count from the end if they are negative, and are clamped, as in ONNX's Slice."""
    axes = [axis % len(tensor.shape) for axis in axes]
    bounds = [starts, ends, [1] * len(axes) if steps is None else steps]
    known = [static_sizes(builder, bound) for bound in bounds]
    require(all(len(bound) == len(axes) for bound in known), "its bounds and its axes differ in number")
    shape, whole = list(tensor.shape), True
    for axis, start, end, step in zip(axes, *known, strict=True):
        require(step != 0, "one of its steps is 0")
        size = shape[axis]
        if size is None or start is None or end is None or step is None:
            shape[axis] = None
            whole &= (start, end, step) == (0, END, 1)
        else:
            shape[axis] = len(slice_range(size, start, end, step))
            whole &= slice_range(size, start, end, step) == range(size)
    if whole:
        return tensor
    inputs = [tensor, *(sizes_tensor(builder, bound) for bound in bounds)]
    return builder.layer("slice", inputs, tuple(shape), tensor.dtype, axes=axes)


def pad(builder: Builder, tensor: Tensor, pads: Sizes, mode: str = "constant", value: float | Tensor = 0) -> Tensor:
    """`pads` has every axis's front, then every axis's back. The other modes are "edge", "reflect" and "wrap"."""
    known, rank = static_sizes(builder, pads), len(tensor.shape)
    require(len(known) == 2 * rank, "it does not have two pads for each axis")
    if all(amount == 0 for amount in known):
        return tensor
    parts = zip(tensor.shape, known[:rank], known[rank:], strict=True)
    shape = tuple(None if size is None or a is None or b is None else size + a + b for size, a, b in parts)
    require(all(size is None or size >= 0 for size in shape), "its pads remove more than an axis has")
    inputs = [tensor, sizes_tensor(builder, pads)]
    if mode == "constant":
        inputs.append(value if isinstance(value, Tensor) else constant(np.array(value, tensor.dtype)))
    return builder.layer("pad", inputs, shape, tensor.dtype, mode=mode)


def expand(builder: Builder, tensor: Tensor, shape: Sizes) -> Tensor:
    """Broadcast the tensor and the shape against each other."""
    sizes = static_sizes(builder, shape)
    require_rank(len(sizes))
    require(all(size is None or size >= 0 for size in sizes), "its target shape has a negative size")
    pairs = zip(reversed(sizes), reversed(tensor.shape), strict=False)
    if len(sizes) <= len(tensor.shape) and all(new is not None and new in (1, old) for new, old in pairs):
        return tensor
    result = broadcast_shape([tensor.shape, tuple(sizes)])
    return builder.layer("expand", [tensor, sizes_tensor(builder, shape)], result, tensor.dtype)


def gather(builder: Builder, tensor: Tensor, indices: Sequence[int] | Tensor, axis: int) -> Tensor:
    """Replace the axis with the axes of the indices, which count from the end if they are negative."""
    axis %= len(tensor.shape)
    if not isinstance(indices, Tensor):
        if len(indices) == tensor.shape[axis] and list(indices) == list(range(len(indices))):
            return tensor
        indices = constant(np.array(indices, INDEX))
    shape = (*tensor.shape[:axis], *indices.shape, *tensor.shape[axis + 1 :])
    require_rank(len(shape))
    return builder.layer("gather", [tensor, cast(builder, indices, INDEX)], shape, tensor.dtype, axis=axis)


def depth_to_space(builder: Builder, image: Tensor, blocks: Sequence[int]) -> Tensor:
    """[N, H, W, bh * bw * C] to [N, H * bh, W * bw, C]. Input channels are ordered (row in block, column, C)."""
    if prod(blocks) == 1:
        return image
    batch, height, width, channels = image.shape
    shape = (batch, height and height * blocks[0], width and width * blocks[1], channels and channels // prod(blocks))
    return builder.layer("depth_to_space", [image], shape, image.dtype, blocks=list(blocks))


def space_to_depth(builder: Builder, image: Tensor, blocks: Sequence[int]) -> Tensor:
    """The inverse of depth_to_space."""
    if prod(blocks) == 1:
        return image
    batch, height, width, channels = image.shape
    shape = (batch, height and height // blocks[0], width and width // blocks[1], channels and channels * prod(blocks))
    return builder.layer("space_to_depth", [image], shape, image.dtype, blocks=list(blocks))


def integer_op(builder: Builder, op: str, *operands: Size) -> Tensor:
    """Integer arithmetic with broadcasting. It wraps around, and a truth value is an int64 0 or 1.

    One operand: neg abs sign not. Two: add sub mul min max pow and or xor, div (towards zero), mod (with the divisor's
    sign), fmod (with the dividend's), equal less less_equal. Three: select(condition, a, b).
    """
    typed = [operand.dtype for operand in operands[op == "select" :] if isinstance(operand, Tensor)]
    dtype = typed[0] if typed else INDEX
    inputs = [operand if isinstance(operand, Tensor) else constant(np.array(operand, dtype)) for operand in operands]
    require(all(tensor.dtype != FLOAT for tensor in inputs), "it mixes integers with floats")
    shape = broadcast_shape([tensor.shape for tensor in inputs])
    return builder.layer("integer", inputs, shape, INDEX if op in COMPARISONS else dtype, op=op)


def cast(builder: Builder, tensor: Tensor, dtype: np.dtype | type) -> Tensor:
    """Between integer types and float32. Integers wrap around; floats are truncated, and must be exact."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.constant is not None and tensor.dtype != FLOAT:
        return constant(tensor.constant.astype(dtype), tensor.name)
    return builder.layer("cast", [tensor], tensor.shape, np.dtype(dtype))


def _count(shape: Shape | list[int | None]) -> int | None:
    return None if None in shape else prod(size for size in shape if size is not None)
