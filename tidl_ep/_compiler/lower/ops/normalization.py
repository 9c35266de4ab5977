"""The normalisations that take their statistics from the input."""

import numpy as np

from ...graph.ir import Tensor, step
from ...graph.layouts import Layout, channels_last
from ...read.source import Node, Value, require
from ..builder import Builder
from ._arguments import axis_in
from ._checks import all_hold, checked, one_for_each_channel, stretches_to
from ._functions import Term, broadcast_constant, read_broadcast, require_float, unquantized
from ._layers import expand, keep_axes, reshape
from ._lines import Lines
from .registry import lowers


@lowers("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(builder: Builder, node: Node) -> None:
    """Floats, from any axis on."""
    x, centre = node.input(), node.op_type == "LayerNormalization"
    require_float(*node.reads)
    require(all(value.rank <= x.rank for value in node.reads), "its scale or bias has more axes than its input")
    axis = axis_in(node.attributes.get("axis", -1), x.rank)
    lines = Lines.along(builder, x, range(axis, x.rank))
    factors = [read_broadcast(builder, value, lines.layout) for value in node.reads[1:]]
    fits = [stretches_to(builder, value, axis, x, axis) for value in node.reads[1:] for axis in range(-value.rank, 0)]
    result = _normalize(builder, node, lines, factors, centre=int(centre))
    result = checked(builder, result, all_hold(builder, fits), "its scale or bias does not broadcast to its input")
    builder.write(node.output(), result, lines.layout)
    if centre and any(value and value.is_used for value in node.outputs[1:]):
        mean, variance = _moments(builder, lines)
        reciprocal = builder.elementwise(step("div", 1, step("sqrt", step("add", variance, _epsilon(node)))))
        for value, tensor in zip(node.outputs[1:], (mean, reciprocal), strict=False):
            if value:
                builder.write(value, tensor, lines.layout)


@lowers("InstanceNormalization")
def instance_normalization(builder: Builder, node: Node) -> None:
    """Floats, with any number of spatial axes."""
    x = node.input()
    require_float(*node.reads)
    require(x.rank >= 3, "its input has no spatial axis")
    lines = Lines.along(builder, x, range(2, x.rank))
    factors = [_per_channel(builder, value, lines.layout) for value in node.reads[1:]]
    result = _normalize(builder, node, lines, factors, centre=1)
    builder.write(node.output(), one_for_each_channel(builder, result, x, node.reads[1:]), lines.layout)


@lowers("GroupNormalization")
def group_normalization(builder: Builder, node: Node) -> None:
    """Floats, with a static number of channels."""
    x, groups = node.input(), node.attributes["num_groups"]
    require_float(*node.reads)
    channels = x.shape[1] if x.rank >= 2 else None
    require(channels and groups > 0 and channels % groups == 0, "its channels are not known to divide into its groups")
    assert channels is not None
    layout, size = channels_last(x.rank), channels // groups
    lines = Lines(builder.read(x, layout), layout, 1, x.rank - 1)
    factors = [builder.read(value) for value in node.reads[1:]]
    if node.opset < 21:  # one scale and one bias for each group
        columns = [reshape(builder, factor, [groups, 1]) for factor in factors]
        factors = [reshape(builder, expand(builder, column, [groups, size]), [channels]) for column in columns]
    builder.write(node.output(), _normalize(builder, node, lines, factors, centre=1, group=size), layout)


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(builder: Builder, node: Node) -> None:
    """Floats, along any axes."""
    require_float(node.input())
    lines = Lines.along(builder, node.input(), node.attributes.get("axes", [0, 2, 3]))
    mean, variance = _moments(builder, lines)
    deviation = unquantized(builder, step("add", step("sqrt", variance), 1e-9))
    result = builder.elementwise(step("div", step("sub", lines.tensor, mean), deviation))
    builder.write(node.output(), result, lines.layout)


@lowers("LpNormalization")
def lp_normalization(builder: Builder, node: Node) -> None:
    """Floats, along any axis."""
    require_float(node.input())
    power = node.attributes.get("p", 2)
    require(power in (1, 2), "its p is neither 1 nor 2")
    lines = Lines.along(builder, node.input(), [node.attributes.get("axis", -1)])
    if power == 1:
        norm: Term = unquantized(builder, lines.reduce(builder, "sum", unquantized(builder, step("abs", lines.tensor))))
    else:
        norm = step("sqrt", unquantized(builder, lines.reduce(builder, "sum_of_squares")))
    divisor = unquantized(builder, step("select", norm, norm, np.inf))  # a line of zeros stays so
    builder.write(node.output(), builder.elementwise(step("div", lines.tensor, divisor)), lines.layout)


def _epsilon(node: Node) -> float:
    return float(node.attributes.get("epsilon", 1e-5))


def _normalize(builder: Builder, node: Node, lines: Lines, factors: list[Tensor], **attributes: int) -> Tensor:
    """`factors` are the scale and, if there is one, the bias."""
    normalized = lines.map(builder, "normalize", epsilon=_epsilon(node), **attributes)
    return builder.elementwise(step("fma" if len(factors) == 2 else "mul", normalized, *factors))


def _moments(builder: Builder, lines: Lines) -> tuple[Tensor, Tensor]:
    mean = unquantized(builder, lines.reduce(builder, "mean"))
    deviations = step("sub", lines.tensor, mean)
    squares = unquantized(builder, step("mul", deviations, deviations))
    return mean, unquantized(builder, lines.reduce(builder, "mean", squares))


def _per_channel(builder: Builder, value: Value, layout: Layout) -> Tensor:
    require(value.rank == 1, f"'{value.name}' is not a vector")
    if value.constant is not None:
        return broadcast_constant(value.constant.reshape(-1, *[1] * (len(layout) - 2)), layout, value.name)
    return keep_axes(builder, builder.read(value), [0 if axis == 1 else None for axis in layout])
