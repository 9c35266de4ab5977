"""Conv and ConvTranspose, in one to three dimensions, on the engine's two-dimensional convolution."""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np

from .... import _engine
from ...graph.ir import Tensor, step
from ...graph.layouts import channels_last
from ...read.source import Node, UnsupportedError, require
from ..builder import Builder
from ._checks import all_hold, calculate, checked, length
from ._computed_kernels import correlate
from ._functions import require_float
from ._layers import (
    END,
    Size,
    concat,
    depth_to_space,
    gather,
    insert_axes,
    keep_axes,
    pad,
    reshape,
    size_of,
    slice_axes,
)
from ._weights import Weights, conv
from ._windows import Axis
from .registry import lowers


@lowers("Conv")
def convolution(builder: Builder, node: Node) -> None:
    """1 to 3 dimensions; any kernel, groups, stride, dilation and padding. A kernel that is computed needs a static
    size of at most 1,024 taps, and is applied in float."""
    x, axes = _read(builder, node)
    kernel, groups = node.input(1), node.attributes.get("group", 1)
    mode, padding = node.attributes.get("auto_pad", "NOTSET"), "explicit"
    if mode.startswith("SAME"):
        for index, (axis, size) in enumerate(zip(axes, x.shape[1:], strict=False)):
            if size is not None or axis.stride == 1:
                before, after = _engine.same_padding(size or 1, axis.span, axis.stride, mode != "SAME_UPPER")
                axes[index] = replace(axis, before=before, after=after)
            else:
                require(index >= len(axes) - 2, "its padding depends on a depth that is unknown", "declare the depth")
                padding = mode.lower()
    if kernel.constant is None:
        require(padding == "explicit", "its padding depends on a size that is unknown", "state the pads")
        bounds = [(size_of(builder, x, 1 + i), axis.span - axis.before - axis.after) for i, axis in enumerate(axes)]
        x = _at_least(builder, x, bounds, "its kernel is larger than its padded input")
        taps = [calculate(builder, "equal", length(builder, kernel, 2 + i), axis.taps) for i, axis in enumerate(axes)]
        x = checked(builder, x, all_hold(builder, taps), "its kernel has another size than its kernel_shape")
        result = correlate(builder, x, builder.read(kernel, channels_last(kernel.rank)), groups, axes)
        _write(builder, node, result, has_bias=False)
        return
    if len(axes) == 3:  # The engine checks the other two.
        depth, least = size_of(builder, x, 1), axes[0].span - axes[0].before - axes[0].after
        x = _at_least(builder, x, [(depth, least)], "its kernel is deeper than its padded input")
    weights = Weights.of(kernel).map(lambda array: np.moveaxis(array, 1, -1))
    _write(builder, node, _convolve(builder, x, weights, _bias(node), groups, axes, padding))


@lowers("ConvTranspose")
def transposed_convolution(builder: Builder, node: Node) -> None:
    """Constant weights; 1 to 3 dimensions; any kernel, groups, stride, dilation and padding. With `output_shape`, the
    input's size must be known."""
    (x, axes), weights = _read(builder, node), Weights.of(node.input(1))
    require(len(weights.values) % node.attributes.get("group", 1) == 0, "its weights do not divide into its groups")
    axes = _transposed_padding(node, x, axes)
    least = [(axis.before + axis.after - axis.span) // axis.stride + 2 for axis in axes]
    sizes = [size_of(builder, x, 1 + index) for index in range(len(axes))]
    x = _at_least(builder, x, list(zip(sizes, least, strict=True)), "its pads leave nothing of its result")
    groups, strides = node.attributes.get("group", 1), [axis.stride for axis in axes]
    weights = weights.map(lambda array: _phase_kernels(array, groups, axes))
    phases, channels, *kernel, _ = weights.values.shape

    # Each input position makes a block of outputs. Blocks that would be cropped whole are not computed.
    windows, starts, ends = [], [], []
    for axis, taps in zip(axes, kernel, strict=True):
        dilation = axis.dilation if axis.stride == 1 else 1
        reach = (taps - 1) * dilation
        skipped = min(axis.before // axis.stride, reach)
        added = max((axis.span - axis.after - 1) // axis.stride, 0)
        windows.append(Axis(taps, 1, dilation, reach - skipped, added))
        starts.append(axis.before - skipped * axis.stride)
        ends.append(axis.span - axis.after - (added + 1) * axis.stride or END)

    bias = _bias(node)
    if groups == 1:
        stacked = weights.map(lambda array: array.reshape(phases * channels, *array.shape[2:]))
        blocks = _convolve(builder, x, stacked, None if bias is None else np.tile(bias, phases), 1, windows)
    else:  # a convolution for each phase keeps a depthwise layer depthwise
        parts = [_convolve(builder, x, weights.map(itemgetter(p)), bias, groups, windows) for p in range(phases)]
        blocks = concat(builder, parts, -1)
    _write(
        builder, node, slice_axes(builder, _interleave(builder, blocks, strides), range(1, len(axes) + 1), starts, ends)
    )


def _at_least(builder: Builder, x: Tensor, bounds: list[tuple[Size, int]], failure: str) -> Tensor:
    fits = [calculate(builder, "less_equal", least, size) for size, least in bounds if least > 1]
    return checked(builder, x, all_hold(builder, fits), f"{failure}; use a larger input")


def _read(builder: Builder, node: Node) -> tuple[Tensor, list[Axis]]:
    require_float(*node.reads)
    shape = node.input(1).shape[2:]
    stated = node.attributes.get("kernel_shape") or [0] * len(shape)
    require(len(stated) == len(shape), "its window has the wrong rank")
    kernel = [taps if size is None else size for size, taps in zip(shape, stated, strict=True)]
    require(all(kernel), "its kernel is empty, or may change its size", "declare the shapes of the model's inputs")
    count = len(kernel)
    require(1 <= count <= 3 and node.input().rank == count + 2, f"it has {count} spatial dimensions, not 1 to 3")
    strides, dilations = (node.attributes.get(key) or [1] * count for key in ("strides", "dilations"))
    explicit = node.attributes.get("auto_pad", "NOTSET") in ("NOTSET", "")
    pads = (explicit and node.attributes.get("pads")) or [0] * 2 * count
    require(len(strides) == len(dilations) == count == len(pads) / 2, "its window has the wrong rank")
    require(node.attributes.get("group", 1) >= 1, "its number of groups is not positive")
    require(min(pads) >= 0 and min(*strides, *dilations) >= 1, "its pads, strides or dilations are out of range")
    axes = [Axis(*row) for row in zip(kernel, strides, dilations, pads[:count], pads[count:], strict=True)]
    return builder.read(node.input(), channels_last(count + 2)), axes


def _bias(node: Node) -> np.ndarray | None:
    bias = node.optional(2)
    return bias.constant if bias else None


def _write(builder: Builder, node: Node, result: Tensor, has_bias: bool = True) -> None:
    """`has_bias` says that a constant bias has been added already."""
    if (bias := node.optional(2)) and (bias.constant is None or not has_bias):
        require(bias.rank == 1, "its bias is not a vector")
        count = length(builder, bias, 0)
        fits = calculate(builder, "equal", count, size_of(builder, result, len(result.shape) - 1))
        result = checked(builder, result, fits, "it has {} biases, but another number of filters", count)
        result = builder.elementwise(step("add", result, builder.read(bias)))
    builder.write(node.output(), result, channels_last(len(result.shape)))


def _convolve(
    builder: Builder,
    x: Tensor,
    weights: Weights,
    bias: np.ndarray | None,
    groups: int,
    axes: list[Axis],
    padding: str = "explicit",
) -> Tensor:
    """Channels are last, in the input and in the weights."""
    if all(replace(axis, dilation=1) == Axis() for axis in axes):
        return conv(builder, x, weights.map(lambda array: array.reshape(len(array), 1, 1, -1)), bias, groups)
    if len(axes) == 1:
        row, flat = insert_axes(builder, x, 1), weights.map(lambda array: array[:, None])
        return keep_axes(builder, _convolve(builder, row, flat, bias, groups, [Axis(), *axes], padding), [0, 2, 3])
    if len(axes) == 3:
        stacked = _stack_depth_taps(builder, x, axes[0], groups, weights.values.shape[-1])
        images = reshape(builder, stacked, [size_of(builder, stacked, 0, 1), 0, 0, 0], [-1, 2, 3, 4])
        flat = weights.map(lambda array: np.moveaxis(array, 1, 3).reshape(len(array), *array.shape[2:4], -1))
        result = _convolve(builder, images, flat, bias, groups, axes[1:], padding)
        leading = [size_of(builder, stacked, 0), size_of(builder, stacked, 1)]
        return reshape(builder, result, [*leading, 0, 0, 0], [-1, -1, 1, 2, 3])
    down, across = axes
    pads = [down.before, across.before, down.after, across.after] if padding == "explicit" else [0] * 4
    strides, dilations = [down.stride, across.stride], [down.dilation, across.dilation]
    return conv(builder, x, weights, bias, groups, strides, dilations, pads, padding)


def _stack_depth_taps(builder: Builder, x: Tensor, depth: Axis, groups: int, group_size: int) -> Tensor:
    """Put the planes that each output plane reads side by side, with channels ordered (group, tap, channel)."""
    padded = pad(builder, x, [0, depth.before, 0, 0, 0, 0, depth.after, 0, 0, 0])
    offsets = range(0, depth.span, depth.dilation)
    planes = [slice_axes(builder, padded, [1], [o], [depth.end_from(o)], [depth.stride]) for o in offsets]
    order = np.arange(depth.taps * groups * group_size).reshape(depth.taps, groups, group_size).swapaxes(0, 1)
    return gather(builder, concat(builder, planes, -1), order.ravel().tolist(), -1)


def _transposed_padding(node: Node, x: Tensor, axes: list[Axis]) -> list[Axis]:
    """What to crop from each end of the full result. A negative amount lengthens it."""
    mode = node.attributes.get("auto_pad", "NOTSET")
    extras = node.attributes.get("output_padding") or [0] * len(axes)
    wanted = (node.attributes.get("output_shape") or [None] * len(axes))[-len(axes) :]
    require(len(extras) == len(wanted) == len(axes), "its output_padding or output_shape has the wrong rank")
    cropped = []
    for axis, extra, target, size in zip(axes, extras, wanted, x.shape[1:-1], strict=True):
        if target is not None:
            if size is None:
                raise UnsupportedError("it has an output_shape but an input of unknown size", "use pads instead")
            surplus = (size - 1) * axis.stride + axis.span + extra - target
            axis, extra = axis.cropped_by(surplus, mode), extra + max(-surplus, 0)
        elif mode.startswith("SAME"):
            axis = axis.cropped_by(axis.span + extra - axis.stride, mode)
        cropped.append(replace(axis, after=axis.after - extra))
    return cropped


def _phase_kernels(weights: np.ndarray, groups: int, axes: list[Axis]) -> np.ndarray:
    """[Cin, Cout / groups, *kernel] to [position in the output block, Cout, *taps, Cin / groups]."""
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    kernels = np.moveaxis(grouped, 1, -1).reshape(-1, *weights.shape[2:], grouped.shape[1])
    for index, axis in enumerate(axes):
        line = np.moveaxis(kernels, 2 * index + 1, 0)  # one phase axis has gone in front for each earlier axis
        spacing = axis.dilation if axis.stride > 1 else 1
        length = (axis.taps - 1) * spacing + 1
        filled = np.zeros((math.ceil(length / axis.stride) * axis.stride, *line.shape[1:]), weights.dtype)
        filled[:length:spacing] = line
        by_phase = filled.reshape(-1, axis.stride, *line.shape[1:])[::-1]
        kernels = np.moveaxis(by_phase, (0, 1), (2 * index + 2, index))
    return kernels.reshape(-1, *kernels.shape[len(axes) :])


def _interleave(builder: Builder, blocks: Tensor, strides: list[int]) -> Tensor:
    """depth_to_space in one to three dimensions."""
    count = len(strides)
    if math.prod(strides) == 1:
        return blocks
    if count == 2:
        return depth_to_space(builder, blocks, strides)
    channels = (blocks.channels or 0) // math.prod(strides)
    apart = reshape(builder, blocks, [0] * (count + 1) + [*strides, channels], [*range(count + 1)] + [-1] * (count + 1))
    pairs = [(1 + axis, 1 + count + axis) for axis in range(count)]
    woven = builder.transpose(apart, [0, *(axis for pair in pairs for axis in pair), 2 * count + 1])
    sizes = [size_of(builder, apart, *pair) for pair in pairs]
    return reshape(builder, woven, [0, *sizes, channels], [0] + [-1] * (count + 1))
