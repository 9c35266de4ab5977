"""Operators that read an image between its pixels, and the grids that tell them where."""

from ...graph.ir import FLOAT, Tensor, step
from ...graph.layouts import Layout, channels_last
from ...read.source import Node, Value, require
from ..builder import Builder
from ._arguments import sizes_in
from ._checks import all_hold, calculate, checked, length
from ._functions import Term, require_exact, require_float, unquantized
from ._layers import Size, arange, cast, gather, insert_axes, scalar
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


@lowers("AffineGrid")
def affine_grid(builder: Builder, node: Node) -> None:
    """Floats, in two or three dimensions. The size is constant or computed from shapes."""
    theta, whole = node.input(), sizes_in(builder, node.input(1))
    sizes = whole[2:]
    require_float(theta)
    count, align = len(sizes), bool(node.attributes.get("align_corners", 0))
    require(count in (2, 3) and theta.rank == 3, "it does not have a matrix for each image, of two or three dimensions")
    wanted = enumerate((whole[0], count, count + 1))
    fits = all_hold(builder, [calculate(builder, "equal", length(builder, theta, axis), size) for axis, size in wanted])
    matrices = checked(builder, _positions(builder, theta), fits, "its matrices do not fit its size")
    *factors, shift = (
        unquantized(builder, insert_axes(builder, gather(builder, matrices, [column], -1), 3, count - 1))
        for column in range(count + 1)
    )
    grid: Term = shift
    for trailing, (factor, size) in enumerate(zip(factors, reversed(sizes), strict=True)):  # x comes first
        centres = insert_axes(builder, _pixel_centres(builder, size, align), 1, trailing)
        grid = step("fma", factor, unquantized(builder, centres), grid)
    # A plane for each coordinate gives the function long rows.
    builder.write(node.output(), unquantized(builder, grid), (0, count + 1, *range(1, count + 1)))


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


def _pixel_centres(builder: Builder, size: Size, align_corners: bool) -> Tensor:
    """From -1 to 1. A lone pixel with aligned corners, which ONNX leaves undefined, lies at 1 as in ONNX Runtime."""
    index, count = (unquantized(builder, cast(builder, make(builder, size), FLOAT)) for make in (arange, scalar))
    from_end = step("sub", step("sub", count, index), 1 if align_corners else 0.5)
    half = step("mul", step("max", step("sub", count, int(align_corners)), 1), 0.5)
    return unquantized(builder, step("sub", 1, step("div", from_end, half)))
