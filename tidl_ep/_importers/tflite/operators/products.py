"""Convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import replace

from ..operation import CHANNELS_FIRST, Operation, Order, Value, native, require
from .registry import converts
from .windows import SAME, overhang, padding, positive

_WEIGHT_ORDERS = {"CONV_2D": CHANNELS_FIRST, "DEPTHWISE_CONV_2D": (3, 0, 1, 2), "CONV_3D": (4, 3, 0, 1, 2)}
_DILATIONS = "DilationHFactor", "DilationWFactor"


def _convolve(op: Operation, pads: list[int] | None = None) -> Value:
    weight_order, depthwise = _WEIGHT_ORDERS[op.operator.kind], op.operator.kind == "DEPTHWISE_CONV_2D"
    rank = len(weight_order)
    order, letters = (0, rank - 1, *range(1, rank - 1)), "DHW"[5 - rank :]
    x, weights = op.read(0, order), op.weights(1, weight_order)
    outputs, depth, *kernel = positive([op.static_shape(1)[axis] for axis in weight_order])
    channels = op.shape()[-1] or (outputs // max(op.option("DepthMultiplier"), 1) if depthwise else depth)
    groups = channels // depth
    require(groups and channels % depth == outputs % groups == 0, "its weights do not fit its input")
    strides = positive([op.option(f"Stride{letter}") for letter in letters])
    dilations = positive([op.option(f"Dilation{letter}Factor", 1) for letter in letters])
    if pads:
        sizes = zip(op.shape()[1:-1], pads, pads[rank - 2 :], kernel, dilations, strict=False)
        fits = (not size or size + before + after > (taps - 1) * gap for size, before, after, taps, gap in sizes)
        require(all(fits), "its window is larger than its input")
    geometry = {"pads": pads} if pads else padding(op, kernel, strides, dilations)
    geometry |= {"strides": strides, "dilations": dilations}
    y = op.node("Conv", x, weights, *op.bias(2, outputs), kernel_shape=kernel, group=groups, **geometry)
    return Value(op.activated(y), order)


@converts(*_WEIGHT_ORDERS)
def _convolution(op: Operation) -> Value:
    """A PAD before it becomes its own padding. Between quantized tensors, the compiler could not join the two."""
    pad = op.conversion.writers.get(op.tensor(0))
    if pad and pad.operator.kind == "PAD" and pad.is_constant(1) and op.option("Padding") != SAME:
        before, after = pad.integers(1)[::2], pad.integers(1)[1::2]
        if len(before) == len(_WEIGHT_ORDERS[op.operator.kind]) and not (
            before[0] or before[-1] or after[0] or after[-1]
        ):
            whole = replace(op.operator, inputs=[pad.tensor(0), *op.operator.inputs[1:]])
            return _convolve(Operation(op.conversion, whole), before[1:-1] + after[1:-1])
    return _convolve(op)


def as_dilated_convolution(last: Operation) -> Value | None:
    """The result of a BATCH_TO_SPACE_ND, if it ends TensorFlow's spelling of a dilated convolution."""
    conv = last.conversion.writers.get(last.tensor(0))
    if conv is None or conv.operator.kind not in _WEIGHT_ORDERS or conv.rank() != 4 or conv.option("Padding") == SAME:
        return None
    first, steps = conv.conversion.writers.get(conv.tensor(0)), ("StrideH", "StrideW", *_DILATIONS)
    if first is None or first.operator.kind != "SPACE_TO_BATCH_ND" or any(conv.option(s, 1) != 1 for s in steps):
        return None
    blocks, margins = first.integers(1), [a - b for a, b in zip(first.integers(2), last.integers(2, 4), strict=True)]
    if blocks != last.integers(1) or min(margins) < 0:
        return None
    inputs, options = [first.tensor(0), *conv.operator.inputs[1:]], dict(zip(_DILATIONS, blocks, strict=True))
    whole = replace(
        conv.operator, inputs=inputs, outputs=last.operator.outputs, options=conv.operator.options | options
    )
    return _convolve(Operation(last.conversion, whole), margins[::2] + margins[1::2])


def convolve_transposed(
    op: Operation, data: int, bias: int, strides: list[int], crops: Sequence[tuple[int, int]]
) -> str:
    """`crops` is what to take from each end of each axis of the full result. A negative one at the back extends it."""
    x, weights = op.read(data, CHANNELS_FIRST), op.weights(1, (3, 0, 1, 2), data)
    outputs, *kernel, depth = positive(op.static_shape(1))
    require(op.shape(data)[3] in (None, depth), "its weights do not fit its input")
    extra = [max(-after, 0) for _, after in crops]
    require(all(more < stride for more, stride in zip(extra, strides, strict=True)), "its output is too large")
    pads = [before for before, _ in crops] + [max(after, 0) for _, after in crops]
    geometry = {"kernel_shape": kernel, "strides": strides, "pads": pads, "output_padding": extra}
    return op.node("ConvTranspose", x, weights, *op.bias(bias, outputs, data), **geometry)


@converts("TRANSPOSE_CONV")
def _transpose_conv(op: Operation) -> Value:
    require(op.rank(1) == op.rank(2) == 4, "its input and its weights must have four axes")
    strides, crops = positive([op.option("StrideH"), op.option("StrideW")]), []
    sizes = zip(
        op.static_shape(2)[1:3], positive(op.integers(0, 4)[1:3]), op.static_shape(1)[1:3], strides, strict=True
    )
    for size, wanted, taps, stride in sizes:
        before = overhang(wanted, taps, stride) // 2 if op.option("Padding") == SAME else 0
        crops.append((before, (size - 1) * stride + taps - before - wanted))
    return Value(op.activated(convolve_transposed(op, 2, 3, strides, crops)), CHANNELS_FIRST)


@converts("FULLY_CONNECTED")
def _fully_connected(op: Operation) -> str:
    require(not op.option("WeightsFormat"), "its weights are shuffled for an Arm kernel")
    require(op.rank(1) == 2, "its weights must have two axes")
    (outputs, depth), x = positive(op.static_shape(1)), op.read()
    if op.option("KeepNumDims") and op.rank() != 2:
        y = op.node("MatMul", x, op.weights(1, (1, 0)))
        return op.activated(op.node("Add", y, *op.bias(2, outputs)) if op.has(2) else y)
    rows = x if op.shape()[1:] == (depth,) else op.node("Reshape", x, [-1, depth])
    return op.activated(op.node("Gemm", rows, op.weights(1, (0, 1)), *op.bias(2, outputs), transB=1))


@converts("BATCH_MATMUL")
def _batch_matmul(op: Operation) -> str:
    def order(index: int, option: str) -> Order:
        rank = op.rank(index)
        require(rank >= 2, "its inputs must be matrices")
        return (*range(rank - 2), rank - 1, rank - 2) if op.option(option) else native(rank)

    return op.node("MatMul", op.read(0, order(0, "AdjX")), op.weights(1, order(1, "AdjY")))
