"""Element-wise operators of several tensors."""

from functools import partial, reduce

import numpy as np

from ...graph.ir import FLOAT, Step, constant, step
from ...read.source import Node, require
from ..builder import Builder
from ._checks import one_for_each_channel
from ._functions import (
    Term,
    broadcast_constant,
    cheapest_layout,
    read_broadcast,
    require_float,
    unquantized,
    write_function,
)
from ._layers import cast, insert_axes, integer_op
from .registry import lowers

_MAX_OPERANDS = 32  # half of what one function may have, which leaves room for fusion


@lowers("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean")
def arithmetic(builder: Builder, node: Node) -> None:
    """Any broadcasting. Floats, or sizes and indices."""
    op = "add" if node.op_type in ("Sum", "Mean") else node.op_type.lower()
    if node.output().dtype != FLOAT and node.takes_integers:
        builder.write(node.output(), reduce(partial(integer_op, builder, op), map(builder.read, node.reads)))
        return

    def combine(first: Term, *others: Term) -> Term:
        result = first
        for count, other in enumerate(others, 1):
            result = step(op, result, other)
            if count % _MAX_OPERANDS == 0:
                result = builder.elementwise(result)
        return step("div", result, len(node.reads)) if node.op_type == "Mean" else result

    write_function(builder, node, node.reads, combine)


@lowers("Pow")
def power(builder: Builder, node: Node) -> None:
    """A float base with a float or constant exponent, or sizes and indices."""
    base, exponent = node.input(), node.input(1)
    if base.dtype != FLOAT and node.takes_integers:
        builder.write(node.output(), integer_op(builder, "pow", builder.read(base), builder.read(exponent)))
    elif exponent.constant is None or exponent.rank > base.rank:
        write_function(builder, node, [base, exponent], partial(step, "pow"))
    else:
        exponents = broadcast_constant(exponent.constant.astype(FLOAT), builder.layout_of(base))
        single = None if exponents.shape else exponent.constant.item()
        write_function(builder, node, [base], lambda x: _simple_power(x, single) or step("pow", x, exponents))


def _simple_power(x: Term, exponent: float | None) -> Step | None:
    square = step("mul", x, x)
    forms: dict[float | None, Step] = {
        2: square,
        3: step("mul", square, x),
        4: step("mul", square, square),
        0.5: step("sqrt", x),
        -0.5: step("div", 1, step("sqrt", x)),
        -1: step("div", 1, x),
    }
    return forms.get(exponent)


@lowers("PRelu")
def prelu(builder: Builder, node: Node) -> None:
    """No limits; the slope may be variable."""
    write_function(builder, node, node.reads, partial(step, "prelu"))


@lowers("Where")
def where(builder: Builder, node: Node) -> None:
    """The mask is constant, or computed in the engine from exact values. Floats, or sizes and indices."""
    mask, *choices = node.reads
    if mask.producer and mask.producer.known_type == "IsNaN" and mask.producer.input() is choices[1]:
        write_function(builder, node, choices, lambda fill, x: step("select", step("equal", x, x), x, fill))
        return
    if node.output().dtype != FLOAT and node.takes_integers:
        builder.write(node.output(), integer_op(builder, "select", *map(builder.read, node.reads)))
        return
    require_float(*choices)
    layout = cheapest_layout(builder, node.reads)
    condition, *operands = (read_broadcast(builder, value, layout) for value in node.reads)
    condition = unquantized(builder, cast(builder, condition, FLOAT))
    builder.write(node.output(), builder.elementwise(step("select", condition, *operands)), layout)


@lowers("BatchNormalization")
def batch_normalization(builder: Builder, node: Node) -> None:
    """Inference mode. The statistics may be variable."""
    training = node.attributes.get("training_mode", 0) or len(node.writes) > 1
    require(not training, "it is in training mode", "export the model in evaluation mode")
    x, *parameters = node.reads
    require_float(x)
    require(x.rank >= 2 and all(value.rank == 1 for value in parameters), "its statistics are not one for each channel")
    require(len({value.shape for value in parameters} - {(None,)}) <= 1, "its statistics differ in number")
    layout = builder.layout_of(x)
    trailing = len(layout) - 1 - layout.index(1)
    epsilon = node.attributes.get("epsilon", 1e-5)
    if all(value.constant is not None for value in parameters):
        gamma, beta, mean, variance = (np.asarray(v.constant, float).reshape([-1] + [1] * trailing) for v in parameters)
        gain = gamma / np.sqrt(variance + epsilon)
        scale, shift = (constant(array.astype(FLOAT)) for array in (gain, beta - mean * gain))
        function = step("fma", builder.read(x, layout), scale, shift)
    else:
        require_float(*parameters)
        weight, bias, centre, spread = (insert_axes(builder, builder.read(v), 1, trailing) for v in parameters)
        factor = step("div", weight, step("sqrt", step("add", spread, epsilon)))
        function = step("fma", step("sub", builder.read(x, layout), centre), factor, bias)
    builder.write(node.output(), one_for_each_channel(builder, builder.elementwise(function), x, parameters), layout)
