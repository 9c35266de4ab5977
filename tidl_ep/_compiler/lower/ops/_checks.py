"""Conditions on sizes that ONNX Runtime's kernel checks, and that an operator's layers would not.

With static sizes a condition is settled while compiling and costs nothing. With open ones it is checked whenever a
run has new shapes, and refuses that run.
"""

import operator
from collections.abc import Sequence

from ...graph.ir import INDEX, Tensor
from ...read.source import Value, require
from ..builder import Builder
from ._layers import Size, integer_op, size_of, sizes_tensor

_ON_NUMBERS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod")},
    **{"div": operator.floordiv, "max": max, "equal": operator.eq, "less_equal": operator.le},
    **{"and": operator.and_, "or": operator.or_},
}


def calculate(builder: Builder, op: str, first: Size, second: Size) -> Size:
    """`integer_op` on sizes, which gives a number wherever it can."""
    if not isinstance(first, Tensor) and not isinstance(second, Tensor):
        return int(_ON_NUMBERS[op](first, second))
    if op in ("and", "or") and not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        known, other = (second, first) if isinstance(first, Tensor) else (first, second)
        return other if bool(known) == (op == "and") else known
    return integer_op(builder, op, first, second)


def all_hold(builder: Builder, conditions: Sequence[Size]) -> Size:
    result: Size = 1
    for condition in conditions:
        result = calculate(builder, "and", result, condition)
    return result


def length(builder: Builder, value: Value, axis: int) -> Size:
    """Of one of the value's ONNX axes."""
    layout = builder.layout_of(value)
    known = value.shape[axis]
    return size_of(builder, builder.read(value, layout), layout.index(axis % value.rank)) if known is None else known


def same_length(builder: Builder, first: Value, first_axis: int, second: Value, second_axis: int) -> Size:
    if first is second and first_axis == second_axis:
        return 1
    ours, theirs = first.factored_shape, second.factored_shape
    if ours and theirs and ours[first_axis] == theirs[second_axis]:
        return 1
    return calculate(builder, "equal", length(builder, first, first_axis), length(builder, second, second_axis))


def stretches_to(builder: Builder, value: Value, axis: int, whole: Value, whole_axis: int) -> Size:
    """Whether the value broadcasts along that axis without making the whole any larger."""
    is_single = calculate(builder, "equal", length(builder, value, axis), 1)
    return calculate(builder, "or", is_single, same_length(builder, value, axis, whole, whole_axis))


def one_for_each_channel(builder: Builder, result: Tensor, x: Value, vectors: Sequence[Value]) -> Tensor:
    fits = all_hold(builder, [same_length(builder, vector, 0, x, 1) for vector in vectors])
    failure = "its input has {} channels, but its parameters are for another number"
    return checked(builder, result, fits, failure, length(builder, x, 1))


def checked(builder: Builder, tensor: Tensor, condition: Size, failure: str, *sizes: Size) -> Tensor:
    """The tensor, provided that the condition holds. Each {} in `failure` stands for one of the sizes."""
    if not isinstance(condition, Tensor):
        require(condition, failure.format(*("?" if isinstance(size, Tensor) else size for size in sizes)))
        return tensor
    inputs = [sizes_tensor(builder, [size]) for size in (condition, *sizes)]
    one = builder.layer("require", inputs, (1,), INDEX, failure=failure)
    # Expanding by 1 moves nothing, but keeps the check alive for as long as the tensor is needed.
    result = builder.layer("expand", [tensor, one], tensor.shape, tensor.dtype)
    result.exact = tensor.exact
    return result
