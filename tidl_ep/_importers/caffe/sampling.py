"""Caffe's layers that change the size of an image."""

import logging
import math

import numpy as np

from ..unpooling import MAX_WINDOW, unpooled, window_positions
from .graph import Layer, Mask
from .layers import converts, height_and_width
from .prototxt import Message

log = logging.getLogger(__name__)

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


@converts("Pooling")
def _pooling(layer: Layer) -> str | list[str]:
    parameters, sizes = layer.message.child("pooling_param"), layer.image_shape()[2:]
    op_type = "MaxPool" if parameters.choice("pool", ["MAX", "AVE"], "MAX") == "MAX" else "AveragePool"
    strides, pads = (
        height_and_width(layer, parameters, "stride", 1, 1),
        height_and_width(layer, parameters, "pad", 0, 0),
    )
    rounding = parameters.choice("round_mode", ["CEIL", "FLOOR"], "CEIL")
    round_up = parameters.flag("ceil_mode", rounding == "CEIL")
    parameters.flag("torch_pooling", False)  # TI's fork declares it, and never reads it
    if parameters.flag("global_pooling", False):
        return layer.node(f"Global{op_type}", layer.x)
    kernel = height_and_width(layer, parameters, "kernel_size", 0, 1)
    # ONNX's ceil_mode has changed its meaning over time, so the last window's overhang is explicit padding.
    ends, counted, empty = [], [], []
    for size, window, stride, pad in zip(sizes, kernel, strides, pads, strict=True):
        layer.require(
            pad < window < size + 2 * pad + stride, f"a window of {window} does not fit its input and padding"
        )
        limit = size + 2 * pad - window + (stride if round_up else 1)
        starts = range(0, min(limit, size + pad), stride)
        layer.require(starts, f"a window of {window} does not fit its input")
        ends.append(max(0, starts[-1] + window - size - pad))
        counted.append((len(starts), min(window, size + 2 * pad - starts[-1]) / window))
        empty.append(0 if any(pads) else len(range(0, limit, stride)) - len(starts))
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads + ends}
    if op_type == "MaxPool" or not any(pads):
        y = layer.node(op_type, layer.x, **attributes)
        if op_type == "MaxPool" and layer.top_count == 2:
            tiles = kernel == strides and not any(pads) and round_up and math.prod(kernel) <= MAX_WINDOW
            layer.require(tiles, "a mask needs a kernel that equals the stride, and no padding")
            return [y, _mask(layer, y, kernel, ends)]
        return _with_empty_windows(layer, y, op_type, empty) if any(empty) else y
    # Caffe's average counts the padding, but not the overhang.
    y = layer.node(op_type, layer.x, count_include_pad=1, **attributes)
    for (count, share), shape in zip(counted, ((-1, 1), (-1,)), strict=True):
        if share < 1:
            y = layer.node("Mul", y, np.append(np.ones(count - 1), 1 / share).reshape(shape))
    return y


def _with_empty_windows(layer: Layer, y: str, op_type: str, counts: list[int]) -> str:
    """Without padding, Caffe keeps a last window that starts beyond the input."""
    value = float(np.finfo(np.float32).min) if op_type == "MaxPool" else 0.0
    log.warning("the last windows of '%s' lie beyond its input, and give %g as in Caffe", layer.name, value)
    return layer.node("Pad", y, [0] * 6 + counts, value)


def _mask(layer: Layer, pooled: str, window: list[int], overhangs: list[int]) -> str:
    """The index of each maximum in its plane. A repeated edge never wins, since the first of equals does."""
    (batch, channels, rows, columns), width = layer.shape_of(pooled), layer.shape[3]
    x = layer.node("Pad", layer.x, [0] * 6 + overhangs, mode="edge") if any(overhangs) else layer.x
    x = layer.node("Transpose", x, perm=_TO_CHANNELS_LAST)
    positions = window_positions(layer.node, x, (batch, rows, columns, channels), window)
    offsets = np.add.outer(np.arange(window[0]) * width, np.arange(window[1])).ravel()
    y = layer.node("Transpose", layer.node("Gather", offsets, positions), perm=_TO_CHANNELS_FIRST)
    y = layer.node("Add", y, np.arange(rows)[:, None] * window[0] * width)
    y = layer.node("Add", y, np.arange(columns) * window[1])
    layer.masks[y] = Mask(positions, window, layer.shape[2:])
    return y


@converts("Upsample")
def _upsample(layer: Layer) -> str:
    """Three forks have a layer of this name: SegNet's, Darknet's converters' and Huawei's."""
    parameters, shape = layer.message.child("upsample_param"), layer.image_shape()
    if len(layer.bottoms) == 2:
        return _unpool(layer, parameters)
    if any(name in parameters for name in ("stride", "stride_h", "stride_w")):
        factors, gain = height_and_width(layer, parameters, "stride", 2, 1), parameters.number("scale", 1)
    else:
        factors, gain = [parameters.integer("scale", 1, 1)] * 2, 1
        layer.require(factors[0] > 1, "the forks disagree on its default factor; give it as `stride: N`")
    sizes = [*shape[:2], shape[2] * factors[0], shape[3] * factors[1]]
    rule = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    y = layer.node("Resize", layer.x, "", "", sizes, **rule)
    return y if gain == 1 else layer.node("Mul", y, gain)


def _unpool(layer: Layer, parameters: Message) -> str:
    (batch, channels, rows, columns), mask = layer.shape, layer.masks.get(layer.bottoms[1])
    if mask is None or layer.shape_of(layer.bottoms[1]) != layer.shape:
        raise layer.error("its second bottom must be the mask of a MAX pooling, with the shape of its first")
    sizes = []
    for letter, size in (("h", rows), ("w", columns)):
        factor = parameters.integer(f"scale_{letter}", parameters.integer("scale", 2, 1), 1)
        scaled = size * factor - parameters.flag(f"pad_out_{letter}", False)
        sizes.append(parameters.integer(f"upsample_{letter}", scaled, 1))
    layer.require(tuple(sizes) == mask.sizes, f"it gives {sizes}, but the pooling took {list(mask.sizes)}")
    x = layer.node("Transpose", layer.x, perm=_TO_CHANNELS_LAST)
    y = unpooled(layer.node, x, mask.positions, (batch, rows, columns, channels), mask.window)
    y = layer.node("Transpose", y, perm=_TO_CHANNELS_FIRST)
    return y if layer.shape_of(y)[2:] == mask.sizes else layer.node("Slice", y, [0, 0], sizes, [2, 3])


@converts("Interp")
def _interp(layer: Layer) -> str:
    parameters, shape = layer.message.child("interp_param"), layer.image_shape()
    layer.require(not parameters.integer("pad_beg", 0) and not parameters.integer("pad_end", 0), "it must not crop")
    shrink, zoom = parameters.integer("shrink_factor", 1, 1), parameters.integer("zoom_factor", 1, 1)
    height, width = ((size - 1) // shrink * zoom + 1 for size in shape[2:])
    sizes = [*shape[:2], parameters.integer("height", height, 1), parameters.integer("width", width, 1)]
    return layer.node("Resize", layer.x, "", "", sizes, mode="linear", coordinate_transformation_mode="align_corners")
