"""Operators that read an image between its pixels."""

from ..builder import Builder, Layout, channels_last
from ..ir import Tensor
from ..source import Node, Value, require
from ._functions import require_exact, require_float, unquantized
from ._weights import Weights, conv
from .registry import lowers

NHWC = channels_last(4)
MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic", "bicubic": "cubic"}


@lowers("GridSample")
def grid_sample(builder: Builder, node: Node) -> None:
    """Floats, in two dimensions, in every mode. The nearest mode needs a grid that is not computed in fixed point."""
    x, grid = node.input(), node.input(1)
    require_float(x, grid)
    require(x.rank == grid.rank == 4, "it does not sample in two dimensions")
    mode, padding = MODES.get(node.attributes.get("mode", "linear")), node.attributes.get("padding_mode", "zeros")
    require(mode and padding in ("zeros", "border", "reflection"), "its mode or its padding mode is unknown")
    positions = _positions(builder, grid)
    if mode == "nearest" and grid.constant is None:
        require_exact(builder, grid)
    shape, align = (*grid.shape[:3], x.shape[1]), int(bool(node.attributes.get("align_corners", 0)))
    inputs = [builder.read(x, NHWC), positions]
    result = builder.layer("grid_sample", inputs, shape, mode=mode, padding=padding, align_corners=align)
    builder.write(node.output(), result, NHWC)


@lowers("DeformConv")
def deformable_convolution(builder: Builder, node: Node) -> None:
    """Floats, in two dimensions, with constant weights and bias."""
    x, offsets, bias, mask = node.input(), node.input(2), node.optional(3), node.optional(4)
    require_float(*node.reads)
    require(x.rank == offsets.rank == node.input(1).rank == 4, "it does not convolve in two dimensions")
    weights, groups = Weights.of(node.input(1)), node.attributes.get("group", 1)
    channels, depth, *kernel = weights.values.shape
    inputs = [builder.read(x, NHWC), _positions(builder, offsets, NHWC), *([builder.read(mask, NHWC)] if mask else [])]
    windows = builder.layer(
        "deformed_windows",
        inputs,
        (*inputs[1].shape[:3], kernel[0] * kernel[1] * depth * groups),
        kernel=kernel,
        strides=list(node.attributes.get("strides") or [1, 1]),
        dilations=list(node.attributes.get("dilations") or [1, 1]),
        pads=list(node.attributes.get("pads") or [0] * 4),
        groups=groups,
        offset_groups=node.attributes.get("offset_group", 1),
    )
    matrix = weights.map(lambda array: array.transpose(NHWC).reshape(channels, 1, 1, -1))
    result = conv(builder, windows, matrix, bias.require_constant("bias") if bias else None, groups)
    builder.write(node.output(), result, NHWC)


def _positions(builder: Builder, value: Value, layout: Layout | None = None) -> Tensor:
    """Eight bits would not tell the pixels of a large image apart."""
    return unquantized(builder, builder.read(value, layout))
