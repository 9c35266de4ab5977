"""Pooling over windows, and LRN, which pools across channels."""

from typing import Any

from ...graph.ir import Tensor, step
from ...graph.layouts import channels_last
from ...read.kernel_shapes import pooled_size
from ...read.source import Node, require
from ..builder import Builder
from ._functions import require_float, unquantized
from ._layers import insert_axes, keep_axes
from .registry import lowers

PADDINGS = {"NOTSET": "explicit", "VALID": "explicit", "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}


@lowers("MaxPool", "AveragePool", "LpPool")
def pooling(builder: Builder, node: Node) -> None:
    """Floats, in 1 to 3 dimensions. No indices. No dilations with SAME, or with ceil_mode and count_include_pad."""
    x = node.input()
    require_float(x)
    require(3 <= x.rank <= 5, "it does not pool over one to three axes")
    layout = channels_last(x.rank)
    tensor, window = builder.read(x, layout), _window(node)
    if node.op_type == "MaxPool":
        result = _pool(builder, "max_pool", tensor, window)
    elif node.op_type == "AveragePool":
        divisor = "padded" if node.attributes.get("count_include_pad", 0) else "inside"
        # ONNX's own test of this form counts the overhang of the last window, and ONNX Runtime does not.
        disputed = divisor == "padded" and window["ceil_mode"] and max(window["dilations"]) > 1
        require(not disputed, "it combines dilations, ceil_mode and count_include_pad", "state the pads instead")
        result = _pool(builder, "sum_pool", tensor, window | {"divisor": divisor})
    else:
        power = node.attributes.get("p", 2)
        require(power > 0, "its p is not positive")
        powers = unquantized(builder, step("pow", step("abs", tensor), power))
        sums = unquantized(builder, _pool(builder, "sum_pool", powers, window | {"divisor": "none"}))
        result = builder.elementwise(step("pow", sums, 1 / power))
    builder.write(node.output(), result, layout)


@lowers("LRN")
def local_response_normalization(builder: Builder, node: Node) -> None:
    """Floats of rank 2 to 4."""
    x, size = node.input(), node.attributes["size"]
    require_float(x)
    require(2 <= x.rank <= 4 and size > 0, "its input's rank is not 2 to 4, or its size is not positive")
    tensor, missing = builder.read(x), 4 - x.rank
    squares = unquantized(builder, insert_axes(builder, unquantized(builder, step("mul", tensor, tensor)), 2, missing))
    window = {"kernel": [size, 1], "strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4, "ceil_mode": 0}
    sums = unquantized(
        builder, _pool(builder, "sum_pool", squares, window | {"padding": "same_upper", "divisor": "none"})
    )
    sums = unquantized(builder, keep_axes(builder, sums, [0, 1, *range(2 + missing, 4)]))
    base = step("fma", sums, node.attributes.get("alpha", 1e-4) / size, node.attributes.get("bias", 1.0))
    factor = step("exp", step("mul", step("log", base), -node.attributes.get("beta", 0.75)))
    builder.write(node.output(), builder.elementwise(step("mul", tensor, factor)))


def _window(node: Node) -> dict[str, Any]:
    rank, auto_pad = node.input().rank - 2, node.attributes.get("auto_pad") or "NOTSET"
    kernel = list(node.attributes["kernel_shape"])
    strides, dilations = (list(node.attributes.get(key) or [1] * rank) for key in ("strides", "dilations"))
    pads = list(node.attributes.get("pads") or [0] * 2 * rank) if auto_pad == "NOTSET" else [0] * 2 * rank
    require(auto_pad in PADDINGS, f"its auto_pad '{auto_pad}' is unknown")
    require(len(kernel) == len(strides) == len(dilations) == rank == len(pads) / 2, "its window has the wrong rank")
    require(min(kernel + strides + dilations) > 0 and min(pads) >= 0, "its window is not valid")
    if PADDINGS[auto_pad] != "explicit":
        # In these two cases ONNX Runtime and the standard place the windows differently.
        remedy = "state the pads"
        require(all(1 in pair for pair in zip(kernel, dilations, strict=True)), "it dilates a SAME window", remedy)
        gaps = zip(kernel, strides, node.input().shape[2:], strict=True)
        fits = all(taps >= (stride if size is None else (size - 1) % stride + 1) for taps, stride, size in gaps)
        require(fits, "its SAME padding would be negative", remedy)
    window = {"kernel": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return window | {"padding": PADDINGS[auto_pad], "ceil_mode": int(bool(node.attributes.get("ceil_mode", 0)))}


def _pool(builder: Builder, kind: str, x: Tensor, window: dict[str, Any]) -> Tensor:
    sizes = [None if size is None else _outputs(window, axis, size) for axis, size in enumerate(x.shape[1:-1])]
    return builder.layer(kind, [x], (x.shape[0], *sizes, x.channels), **window)


def _outputs(window: dict[str, Any], axis: int, size: int) -> int:
    stride = window["strides"][axis]
    if window["padding"] != "explicit":
        return -(-size // stride)
    front, back = window["pads"][axis :: len(window["kernel"])]
    span = (window["kernel"][axis] - 1) * window["dilations"][axis] + 1
    outputs = pooled_size(size, span, stride, front, back, bool(window["ceil_mode"]))
    require(outputs >= 0, "its window is larger than its padded input")
    return outputs
