"""Operators that take tensors apart, join them or pad them."""

import numpy as np

from ..operation import Operation, Value, require, without_axes
from .elementwise import common_order
from .registry import converts

_BEYOND = (1 << 63) - 1


@converts("CONCATENATION")
def _concatenation(op: Operation) -> Value:
    order = common_order(op)
    parts = [op.read(index, order) for index in range(len(op.operator.inputs))]
    return Value(op.activated(op.node("Concat", *parts, axis=order.index(op.axis(op.option("Axis"))))), order)


@converts("PACK")
def _pack(op: Operation) -> str:
    axis = op.axis(op.option("Axis"), op.rank() + 1)
    parts = [op.node("Unsqueeze", op.read(index), [axis]) for index in range(len(op.operator.inputs))]
    return op.node("Concat", *parts, axis=axis)


def _parts(op: Operation, data: int, axis: int, sizes: list[int] | None = None) -> list[Value]:
    x, count, total = op.value(data), len(op.operator.outputs), op.shape(data)[axis]
    if sizes is None and total is None:
        parts = op.nodes("Split", count, x.name, axis=x.order.index(axis), num_outputs=count)
    else:
        sizes = sizes or [(total or 0) // count] * count
        if -1 in sizes:
            sizes[sizes.index(-1)] = op.static_shape(data)[axis] - sum(sizes) - 1
        require(min(sizes) > 0 and total in (None, sum(sizes)), "its parts do not add up to its input")
        parts = op.nodes("Split", count, x.name, sizes, axis=x.order.index(axis))
    return [Value(part, x.order) for part in parts]


converts("SPLIT")(lambda op: _parts(op, 1, op.axis(op.integers(0, 1)[0], op.rank(1))))
converts("SPLIT_V")(lambda op: _parts(op, 0, op.axis(op.integers(2, 1)[0]), op.integers(1, len(op.operator.outputs))))


@converts("UNPACK")
def _unpack(op: Operation) -> list[Value]:
    axis, order = op.axis(op.option("Axis")), op.order()
    parts = _parts(op, 0, axis, [1] * len(op.operator.outputs))
    return [Value(op.node("Squeeze", part.name, [order.index(axis)]), without_axes(order, [axis])) for part in parts]


def _sliced(op: Operation, ranges: dict[int, tuple[int, int, int]]) -> Value:
    """`ranges` has the start, the end and the step for some of TFLite's axes."""
    x, shape = op.value(), op.shape()
    cuts = {
        axis: (start, end, step)
        for axis, (start, end, step) in ranges.items()
        if start or step != 1 or end < (shape[axis] or _BEYOND)
    }
    if not cuts:
        return x
    starts, ends, steps = zip(*cuts.values(), strict=True)
    return Value(op.node("Slice", x.name, starts, ends, list(map(x.order.index, cuts)), steps), x.order)


@converts("SLICE")
def _slice(op: Operation) -> Value | str:
    if not (op.is_constant(1) and op.is_constant(2)):
        starts, sizes = op.int64(1), op.int64(2)
        ends = op.node("Where", op.node("Less", sizes, [0]), [_BEYOND], op.node("Add", starts, sizes))
        return op.node("Slice", op.read(), starts, ends)
    spans = enumerate(zip(op.integers(1, op.rank()), op.integers(2, op.rank()), strict=True))
    return _sliced(op, {axis: (at, _BEYOND if size < 0 else min(at + size, _BEYOND), 1) for axis, (at, size) in spans})


@converts("STRIDED_SLICE")
def _strided_slice(op: Operation) -> Value | str:
    begins = op.integers(1)
    require(len(begins) <= 32, "it has too many indices")
    ends, steps = (op.integers(index, len(begins)) for index in (2, 3))
    masks = ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
    flags = [{mask for mask in masks if op.option(f"{mask}Mask") >> index & 1} for index in range(len(begins))]
    ranges: dict[int, tuple[int, int, int]] = {}
    dropped: list[int] = []
    added: list[int] = []  # as axes of the result
    axis = 0
    for begin, end, step, flag in zip(begins, ends, steps, flags, strict=True):
        if "Ellipsis" in flag:
            axis += max(op.rank() - sum(not other & {"Ellipsis", "NewAxis"} for other in flags), 0)
        elif "NewAxis" in flag:
            added.append(axis - len(dropped) + len(added))
        else:
            require(step and axis < op.rank(), "its indices do not fit its input")
            end = end + begin if op.option("Offset") else end
            begin = (0 if step > 0 else -1) if "Begin" in flag else begin
            end = (_BEYOND if step > 0 else -_BEYOND) if "End" in flag else max(-_BEYOND, min(end, _BEYOND))
            if "ShrinkAxis" in flag:
                end, step = min(begin + 1, _BEYOND) or _BEYOND, 1
                dropped.append(axis)
            ranges[axis] = begin, end, step
            axis += 1
    y = _sliced(op, ranges)
    if dropped:
        y = Value(op.node("Squeeze", y.name, sorted(map(y.order.index, dropped))), without_axes(y.order, dropped))
    return op.node("Unsqueeze", op.arranged(y), added) if added else y


converts("REVERSE_V2")(lambda op: _sliced(op, {op.axis(axis): (-1, -_BEYOND, -1) for axis in op.integers(1)}))


@converts("PAD", "PADV2", "MIRROR_PAD")
def _pad(op: Operation) -> Value | str:
    mirrors = op.operator.kind == "MIRROR_PAD"
    fill = [op.node("Reshape", op.read(2), [])] if op.has(2) and not mirrors else []
    if not op.is_constant(1) and not mirrors:
        return op.node("Pad", op.read(), op.node("Reshape", op.node("Transpose", op.int64(1)), [-1]), *fill)
    x, margins = op.value(), np.reshape(op.integers(1, 2 * op.rank()), (-1, 2))
    require(margins.size and 0 <= margins.min() <= margins.max() < 1 << 31, "its margins are out of range")
    pads, repeats_edge = margins[list(x.order)].T.ravel().tolist(), op.option("Mode") == 1
    if not mirrors:
        return Value(op.node("Pad", x.name, pads, *fill), x.order)
    fits = (size is None or pair.max() < size + repeats_edge for size, pair in zip(op.shape(), margins, strict=True))
    require(all(fits), "its margins are wider than its input")
    if not repeats_edge or margins.max() <= 1:
        return Value(op.node("Pad", x.name, pads, mode="edge" if repeats_edge else "reflect"), x.order)
    y = x.name
    for axis in np.flatnonzero(margins.any(axis=1)).tolist():  # ONNX has no symmetric mode
        require((size := op.static_shape()[axis]) <= 1 << 20, "its input is too long")
        y = op.node("Gather", y, np.pad(np.arange(size), margins[axis], "symmetric"), axis=x.order.index(axis))
    return Value(y, x.order)


@converts("GATHER")
def _gather(op: Operation) -> Value | str:
    x, axis, batch = op.value(), op.axis(op.option("Axis")), op.option("BatchDims")
    if batch := batch + op.rank(1) if batch < 0 else batch:
        require(batch == axis, "its batch axes must be all those before its axis")
        return op.node("GatherND", op.read(), op.node("Unsqueeze", op.int64(1), [-1]), batch_dims=batch)
    if op.rank(1) == 1:
        return Value(op.node("Gather", x.name, op.read(1), axis=x.order.index(axis)), x.order)
    return op.node("Gather", op.read(), op.read(1), axis=axis)


converts("GATHER_ND")(lambda op: op.node("GatherND", op.read(), op.int64(1)))
converts("EMBEDDING_LOOKUP")(lambda op: op.node("Gather", op.read(1), op.read(0)))


@converts("ONE_HOT")
def _one_hot(op: Operation) -> str:
    """ONNX's OneHot would count negative indices from the end."""
    axis, (depth,) = op.axis(op.option("Axis"), op.rank() + 1), op.integers(1, 1)
    require(0 < depth <= 1 << 20, "its depth is out of range")
    classes = np.arange(depth).astype(op.dtype()).reshape(-1, *[1] * (op.rank() - axis))
    return op.node("Where", op.node("Equal", op.node("Unsqueeze", op.read(), [axis]), classes), op.read(2), op.read(3))
