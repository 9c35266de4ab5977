"""Pooling and resizing, and the padding that they share with convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..operation import CHANNELS_FIRST, Operation, Value, require
from .registry import converts

SAME = 0  # of the schema's Padding; the other is VALID
_MAX_SIZE = 1 << 20


def positive(numbers: Sequence[int]) -> list[int]:
    require(
        all(0 < number <= _MAX_SIZE for number in numbers), f"its sizes or strides {list(numbers)} are out of range"
    )
    return list(numbers)


def overhang(size: int, span: int, stride: int) -> int:
    """The total of SAME padding along one axis."""
    return max(span - 1 - (size - 1) % stride, 0)


def padding(op: Operation, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> dict[str, Any]:
    """Explicit where the sizes allow: ONNX Runtime's auto_pad departs from TFLite's for dilations and long strides."""
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    axes = list(zip(op.shape()[1:-1], spans, strides, strict=True))
    if op.option("Padding") != SAME:
        require(all(size is None or size >= span for size, span, _ in axes), "its window is larger than its input")
        return {}
    if all(size or stride == 1 or span == 1 for size, span, stride in axes):
        totals = [overhang(size or 1, span, stride) for size, span, stride in axes]
        return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}
    plain = max(dilations) == 1 and all(span >= stride for _, span, stride in axes)
    require(plain, "its padding depends on sizes that the model leaves open")
    return {"auto_pad": "SAME_UPPER"}


def _pooled(op: Operation, op_type: str, x: str) -> str:
    kernel = positive([op.option("FilterHeight"), op.option("FilterWidth")])
    strides = positive([op.option("StrideH"), op.option("StrideW")])
    pads = padding(op, kernel, strides, (1, 1))
    if tuple(kernel) == op.shape()[1:3] and not any(pads.get("pads", ())):
        return op.node(f"Global{op_type}", x)
    return op.node(op_type, x, kernel_shape=kernel, strides=strides, **pads)


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(op: Operation) -> Value:
    op_type = "MaxPool" if op.operator.kind == "MAX_POOL_2D" else "AveragePool"
    return Value(op.activated(_pooled(op, op_type, op.read(0, CHANNELS_FIRST))), CHANNELS_FIRST)


@converts("L2_POOL_2D")
def _l2_pool(op: Operation) -> Value:
    x = op.read(0, CHANNELS_FIRST)
    return Value(op.activated(op.node("Sqrt", _pooled(op, "AveragePool", op.node("Mul", x, x)))), CHANNELS_FIRST)


def _resized(op: Operation, coordinates: str, **attributes: str) -> Value:
    x, (batch, _, _, channels) = op.read(0, CHANNELS_FIRST), op.shape()
    require(op.shape(1) == (2,), "it needs a height and a width")
    if op.is_constant(1):
        positive(op.integers(1))
    leading = [batch, channels] if batch and channels else op.node("Shape", x, end=2)
    if op.is_constant(1) and isinstance(leading, list):
        sizes: str | list[int] = leading + op.integers(1)
    else:
        sizes = op.node("Concat", leading, op.int64(1), axis=0)
    y = op.node("Resize", x, "", "", sizes, coordinate_transformation_mode=coordinates, **attributes)
    op.graph.shapes[y] = (batch, channels, *(op.integers(1) if op.is_constant(1) else (None, None)))
    return Value(y, CHANNELS_FIRST)


def _coordinates(op: Operation) -> str:
    return (
        "align_corners"
        if op.option("AlignCorners")
        else "half_pixel"
        if op.option("HalfPixelCenters")
        else "asymmetric"
    )


converts("RESIZE_BILINEAR")(lambda op: _resized(op, _coordinates(op), mode="linear"))


@converts("RESIZE_NEAREST_NEIGHBOR")
def _resize_nearest(op: Operation) -> Value:
    corners, centres = op.option("AlignCorners"), op.option("HalfPixelCenters")
    if None in op.shape() or not op.is_constant(1):
        require(not (corners and centres), "it needs sizes that the model leaves open")
        return _resized(
            op, _coordinates(op), mode="nearest", nearest_mode="round_prefer_ceil" if corners or centres else "floor"
        )
    x = op.read(0, CHANNELS_FIRST)
    sizes = list(zip(op.static_shape()[1:3], positive(op.integers(1, 2)), strict=True))
    if not corners and all(new % old == 0 for old, new in sizes):
        return _resized(op, "asymmetric", mode="nearest", nearest_mode="floor")
    # Which pixel wins a tie depends on TFLite's own arithmetic in float32.
    for axis, (old, new) in enumerate(sizes, 2):
        ratio = np.float32(old - 1) / np.float32(new - 1) if corners and new > 1 else np.float32(old) / np.float32(new)
        places = (np.arange(new, dtype=np.float32) + np.float32(0.5 if centres else 0)) * ratio
        nearest = np.floor(places.astype(np.float64) + (0.5 if corners else 0)).astype(np.int64)
        x = op.node("Gather", x, np.minimum(nearest, old - 1), axis=axis)
    return Value(x, CHANNELS_FIRST)
