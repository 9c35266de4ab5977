"""Convolutions whose kernel is a variable. They are computed in float, from shifted slices of the image."""

from collections.abc import Sequence
from itertools import product
from math import prod

from ...graph.ir import Tensor, step
from ...read.source import require
from ..builder import Builder
from ._checks import calculate, checked
from ._functions import Term, unquantized
from ._layers import Size, concat, pad, reshape, size_of, slice_axes
from ._products import matmul
from ._windows import Axis

_MOST_TAPS = 1024
_TERMS_IN_FUNCTION = 30  # each has two operands, and a function at most 64


def correlate(builder: Builder, x: Tensor, kernel: Tensor, groups: int, axes: Sequence[Axis]) -> Tensor:
    """Channels are last in the image, and in the kernel [filters, *taps, channels of a group]."""
    taps = prod(axis.taps for axis in axes)
    require(taps <= _MOST_TAPS, f"its kernel is computed, and has more than {_MOST_TAPS} taps")
    filters, depth = size_of(builder, kernel, 0), size_of(builder, kernel, len(axes) + 1)
    channels = calculate(builder, "mul", depth, groups)
    fits = calculate(builder, "equal", size_of(builder, x, len(axes) + 1), channels)
    x = checked(builder, x, fits, "its kernel does not fit its input's channels")
    x = pad(builder, x, [0, *(axis.before for axis in axes), 0, 0, *(axis.after for axis in axes), 0])

    if depth == 1 and filters == groups:
        rows = builder.transpose(reshape(builder, kernel, [filters, taps]), [1, 0])
        factors = [slice_axes(builder, rows, [0], [tap], [tap + 1]) for tap in range(taps)]
        return _sum(builder, list(zip(_shifted(builder, x, axes), factors, strict=True)))

    each = calculate(builder, "div", filters, groups)
    spacing = prod(axis.stride for axis in axes)
    if groups == 1 and taps > 1 and isinstance(each, int) and isinstance(depth, int) and 0 < each * spacing < depth:
        # With few filters, the products of every position are less to move than the windows.
        by_tap = builder.transpose(reshape(builder, kernel, [each, taps, depth]), [1, 0, 2])
        products = _multiplied(builder, [x], reshape(builder, by_tap, [1, taps * each, depth]), 1, taps * each)
        return _sum(builder, [(part,) for part in _shifted(builder, unquantized(builder, products), axes, each)])
    matrices = reshape(builder, kernel, [groups, each, calculate(builder, "mul", depth, taps)])
    return _multiplied(builder, _shifted(builder, x, axes), matrices, groups, filters)


def _shifted(builder: Builder, x: Tensor, axes: Sequence[Axis], own_channels: int = 0) -> list[Tensor]:
    """What each tap reads. If each has `own_channels`, those lie side by side in the image."""

    def cut(tensor: Tensor, index: int, tap: int) -> Tensor:
        axis, start = axes[index], tap * axes[index].dilation
        return slice_axes(builder, tensor, [1 + index], [start], [axis.end_from(start)], [axis.stride])

    positions = list(product(*(range(axis.taps) for axis in axes)))
    if own_channels:
        offsets = [[tap * axis.dilation for tap, axis in zip(taps, axes, strict=True)] for taps in positions]
        return [
            slice_axes(
                builder,
                x,
                range(1, len(axes) + 2),
                [*starts, index * own_channels],
                [*map(Axis.end_from, axes, starts), (index + 1) * own_channels],
                [*(axis.stride for axis in axes), 1],
            )
            for index, starts in enumerate(offsets)
        ]
    # The inner axes go first and are shared, since a slice of the outermost one copies nothing.
    parts: dict[tuple[int, ...], Tensor] = {(): x}
    for index in reversed(range(len(axes))):
        parts = {(tap, *rest): cut(part, index, tap) for tap in range(axes[index].taps) for rest, part in parts.items()}
    return [parts[position] for position in positions]


def _multiplied(builder: Builder, parts: list[Tensor], matrices: Tensor, groups: int, filters: Size) -> Tensor:
    """The parts side by side, times the matrices [groups, filters of a group, parts * channels of a group]."""
    image, last = parts[0], len(parts[0].shape) - 1
    count, depth = (
        size_of(builder, image, *range(last)),
        calculate(builder, "div", size_of(builder, image, last), groups),
    )
    if groups == 1:
        rows = reshape(builder, concat(builder, parts, -1), [1, count, size_of(builder, matrices, 2)])
    else:
        grouped = [reshape(builder, part, [count, groups, depth]) for part in parts]
        rows = builder.transpose(concat(builder, grouped, -1), [1, 0, 2])
    result = matmul(builder, rows, builder.transpose(matrices, [0, 2, 1]))
    result = result if groups == 1 else builder.transpose(result, [1, 0, 2])
    return reshape(builder, result, [*(size_of(builder, image, axis) for axis in range(last)), filters])


def _sum(builder: Builder, terms: Sequence[tuple[Tensor, ...]]) -> Tensor:
    """Of tensors, or of the products of pairs."""
    total: Term = step("mul", *terms[0]) if len(terms[0]) == 2 else terms[0][0]
    for count, factors in enumerate(terms[1:], 1):
        total = unquantized(builder, total) if count % _TERMS_IN_FUNCTION == 0 else total
        total = step("fma" if len(factors) == 2 else "add", *factors, total)
    return total if isinstance(total, Tensor) else builder.elementwise(total)
