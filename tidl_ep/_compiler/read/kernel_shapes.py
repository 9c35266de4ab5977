"""The shapes that ONNX Runtime's kernels give, for the operators where ONNX's inference may say otherwise."""

import math
from collections.abc import Callable

import numpy as np

from ..graph.ir import Shape
from ..graph.layouts import broadcast_shape
from .einsum import letter_sizes, parse_equation
from .source import Node, UnsupportedError, require

_TO_THE_END = (np.iinfo(np.int32).max, np.iinfo(np.int64).max)


def kernel_shape(node: Node) -> Shape | None:
    """Of the node's outputs, which hold what ONNX infers so far. None if there is nothing to correct it with."""
    rule = None if node.domain else _RULES.get(node.op_type)
    try:
        return rule(node) if rule else None
    except UnsupportedError:  # a rank is unknown, or the node is malformed
        return None


def has_doubtful_sizes(node: Node) -> bool:
    """ONNX Runtime's own pooling operators declare the sizes that ONNX would infer, and have no rule here."""
    is_pooling = node.domain.startswith("com.m") and "pool" in node.op_type.lower()
    return is_pooling and bool(node.attributes.get("ceil_mode") or _is_same_padded(node))


def pooled_size(size: int, span: int, stride: int, front: int, back: int, ceil_mode: bool) -> int:
    """A last window that would start in the padding is left out."""
    room = size + front + back - span
    count = 1 + (-(-room // stride) if ceil_mode or room < 0 else room // stride)
    return count - (ceil_mode and (count - 1) * stride >= size + front)


def scaled_size(size: int, scale: float) -> int:
    """The kernel multiplies in float32, so that 10 * 0.7 is 7 and not ONNX's 6."""
    with np.errstate(over="ignore"):
        product = np.float32(size) * np.float32(scale)
    require(scale > 0 and np.isfinite(product), "one of its scales is not a positive number")
    return math.floor(product)


def _is_same_padded(node: Node) -> bool:
    return bool(node.attributes.get("auto_pad", "").startswith("SAME"))


def _for_each_axis(node: Node, key: str, default: int, count: int) -> list[int]:
    numbers = node.attributes.get(key) or [default] * count
    require(len(numbers) == count and min(numbers, default=default) >= default, f"its {key} are not valid")
    return list(numbers)


def _pooling(node: Node) -> Shape:
    sizes, explicit = list(node.input().shape), node.attributes.get("auto_pad", "") in ("", "NOTSET")
    count = len(sizes) - 2
    kernel, strides, dilations = (_for_each_axis(node, k, 1, count) for k in ("kernel_shape", "strides", "dilations"))
    pads = _for_each_axis(node, "pads", 0, 2 * count) if explicit else [0] * 2 * count
    for axis, (size, taps, stride, dilation) in enumerate(zip(sizes[2:], kernel, strides, dilations, strict=True)):
        if size is None:
            continue
        front, back = pads[axis::count]
        if _is_same_padded(node):  # The kernel pads for the taps, whatever their dilation.
            total = taps - 1 - (size - 1) % stride
            front = math.trunc((total + (node.attributes["auto_pad"] == "SAME_LOWER")) / 2)
            back = total - front
        span, ceil_mode = (taps - 1) * dilation + 1, node.attributes.get("ceil_mode") == 1
        sizes[2 + axis] = max(pooled_size(size, span, stride, front, back, ceil_mode), 0)
    return tuple(sizes)


def _transposed_convolution(node: Node) -> Shape | None:
    sizes, count = list(node.output().shape), node.input().rank - 2
    if wanted := node.attributes.get("output_shape"):  # ONNX drops the axes on which it is less than the input
        return (*sizes[:2], *wanted[-count:])
    if not _is_same_padded(node):
        return None
    require(len(sizes) == node.input(1).rank == count + 2, "its weights do not fit its input")
    strides, dilations = (_for_each_axis(node, key, 1, count) for key in ("strides", "dilations"))
    extras = _for_each_axis(node, "output_padding", 0, count)
    for axis, (size, taps) in enumerate(zip(node.input().shape[2:], node.input(1).shape[2:], strict=True)):
        if size is not None and taps is not None:
            last = (taps - 1) * dilations[axis] + 1 + extras[axis]
            sizes[2 + axis] = (size - 1) * strides[axis] + min(last, strides[axis])
    return tuple(sizes)


def _resize(node: Node) -> Shape | None:
    given = node.optional(2 if node.op_type == "Resize" and node.opset >= 11 else 1)
    scales = node.attributes.get("scales", given.constant if given else None)
    sizes = list(node.input().shape)
    axes = node.attributes.get("axes") or range(len(sizes))
    if scales is None or np.shape(scales) != (len(axes),) or not all(-len(sizes) <= a < len(sizes) for a in axes):
        return None
    for axis, scale in zip(axes, scales, strict=True):
        if (size := sizes[axis]) is not None:
            sizes[axis] = scaled_size(size, float(scale))
    return tuple(sizes)


def _slice(node: Node) -> Shape | None:
    """The kernel reads the largest integers as "to the end" also when it steps backwards, where ONNX takes nothing."""
    ends, steps = node.optional(2), node.optional(4)
    if not ends or not steps or ends.constant is None or steps.constant is None:
        return None
    if not any(
        end in _TO_THE_END and step < 0 for end, step in zip(ends.constant.flat, steps.constant.flat, strict=False)
    ):
        return None
    return tuple(size or None for size in node.output().shape)


def _squeeze(node: Node) -> Shape | None:
    """For the kernel, an empty list of axes is no list."""
    axes = node.optional(1)
    is_empty = axes.known_shape == (0,) if axes else node.attributes.get("axes") == []
    return tuple(size for size in node.input().shape if size != 1) if is_empty else None


def _einsum(node: Node) -> Shape:
    terms, wanted = parse_equation(node)
    return tuple(map(letter_sizes(node, terms).__getitem__, wanted))


def _prelu(node: Node) -> Shape | None:
    """The kernel lets the slope enlarge the result, which an open size of the slope is not taken to do."""
    x, slope = node.input().shape, node.input(1).shape
    return broadcast_shape([x, tuple(1 if size is None else size for size in slope)])


_RULES: dict[str, Callable[[Node], Shape | None]] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooling),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "ConvTranspose": _transposed_convolution,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Einsum": _einsum,
    "PRelu": _prelu,
}
