"""MediaPipe's custom operators. Their options are C structures of 32-bit integers."""

import numpy as np

from ...unpooling import MAX_WINDOW, unpooled, window_positions
from ..operation import CHANNELS_FIRST, FLOAT, Operation, Value, native, require
from .products import convolve_transposed
from .registry import converts
from .windows import overhang, positive

_SAME = 1  # in the C interface
_INDEX_OFFSET = 0.1  # MediaPipe adds this to the indices, which it keeps as floats


def _options(op: Operation, count: int) -> list[int]:
    require(len(op.operator.custom_options) >= 4 * count, "its options are cut short")
    return np.frombuffer(op.operator.custom_options, "<i4", count).tolist()


@converts("Convolution2DTransposeBias")
def _transposed_convolution(op: Operation) -> Value:
    padding, across, down = _options(op, 3)
    require(op.rank(0) == op.rank(1) == 4, "its input and its weights must have four axes")
    strides = positive([down, across])
    axes = zip(op.static_shape()[1:3], op.static_shape(1)[1:3], strides, strict=True)
    totals = [overhang(*axis) if padding == _SAME else 0 for axis in axes]
    crops = [(total // 2, total - total // 2) for total in totals]
    return Value(convolve_transposed(op, 0, 2, strides, crops), CHANNELS_FIRST)


def _window(op: Operation) -> tuple[int, int, int]:
    """Its height and width, and the activation."""
    _, across, down, width, height, activation = _options(op, 6)
    require(op.rank() == 4, "its input must have four axes")
    require(
        positive([height, width]) == [down, across] and height * width <= MAX_WINDOW, "its window must be its stride"
    )
    return height, width, activation


@converts("MaxPoolingWithArgmax2D")
def _pool_with_positions(op: Operation) -> list[Value]:
    down, across, activation = _window(op)
    batch, height, width, channels = op.static_shape()
    require(height % down == width % across == 0, "its windows must tile its input")
    positions = window_positions(op.node, op.read(), (batch, height // down, width // across, channels), (down, across))
    op.conversion.window_positions[op.operator.outputs[-1]] = Value(positions, native(4))
    largest = op.node("MaxPool", op.read(0, CHANNELS_FIRST), kernel_shape=[down, across], strides=[down, across])
    indices = op.node("Add", op.cast(positions, FLOAT), _INDEX_OFFSET)
    return [Value(op.activated(largest, activation), CHANNELS_FIRST), Value(indices, native(4))]


@converts("MaxUnpooling2D")
def _unpool(op: Operation) -> str:
    down, across, _ = _window(op)
    require(op.shape(1) == op.shape(), "its indices do not fit its input")
    known = op.conversion.window_positions.get(op.tensor(1))
    return unpooled(op.node, op.read(), known.name if known else op.int64(1), op.static_shape(), (down, across))
