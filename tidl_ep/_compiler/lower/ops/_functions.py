"""Element-wise functions with broadcasting, and what a lowering may ask of its floats."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...graph.ir import FLOAT, INDEX, Step, Tensor, constant
from ...graph.layouts import Layout, channels_last, onnx_order
from ...graph.schema import Trait
from ...read.source import Node, Value, require
from ..builder import Builder
from ._layers import cast, keep_axes

Term = Step | Tensor


def require_float(*values: Value) -> None:
    for value in values:
        is_integer = value.dtype is not None and value.dtype.kind in "iu"
        require(not is_integer, f"it computes with the integers in '{value.name}', which are never quantized")
        require(value.dtype == FLOAT, f"'{value.name}' has the type {value.dtype}", "convert the model to float32")


def require_exact(builder: Builder, value: Value, layout: Layout | None = None) -> None:
    """For an operator that jumps, where the least error in the input could change the result entirely."""
    if not value.exact and builder.node and builder.node.is_selecting:
        unquantized(builder, builder.read(value, builder.layout_of(value) if layout is None else layout))
        return
    require(value.exact, f"its result jumps, and its input '{value.name}' is computed in fixed point")
    needed = {builder.read(value, builder.layout_of(value) if layout is None else layout)}
    for layer in reversed(builder.graph.layers):
        if not layer.has(Trait.READS_SHAPE_ONLY) and needed.intersection(layer.outputs):
            needed.update(tensor for tensor in layer.reads if tensor.dtype == FLOAT)
    for tensor in needed:
        tensor.exact |= tensor.dtype == FLOAT


def unquantized(builder: Builder, term: Term) -> Tensor:
    """Keep it in float: for positions and masks, and for steps such as a sum of squares whose range is too wide."""
    tensor = builder.elementwise(term) if isinstance(term, Step) else term
    tensor.exact = True
    return tensor


def truth_values(builder: Builder, test: Step) -> Tensor:
    """A function that gives 0 or 1, as the engine holds a bool."""
    return cast(builder, unquantized(builder, test), INDEX)


def cheapest_layout(builder: Builder, values: Sequence[Value]) -> Layout:
    """That of the largest operand. Among equals, an image's usual one, or else the newest: in a residual block that
    is the branch's, which the next block will want again."""
    rank = max(value.rank for value in values)

    def merit(value: Value) -> tuple[float, bool, int]:
        size = math.prod(1e3 if length is None else length for length in value.shape)
        is_image = rank > 3 and builder.layout_of(value) == channels_last(rank)
        return size, is_image, value.producer.index if value.producer else -1

    variables = [value for value in values if value.constant is None and value.rank == rank]
    return builder.layout_of(max(variables, key=merit)) if variables else onnx_order(rank)


def read_broadcast(builder: Builder, value: Value, layout: Layout) -> Tensor:
    """The value as an operand of a result with that layout, which may have more axes."""
    missing = len(layout) - value.rank
    if value.constant is not None:
        array = builder.read(value).constant
        assert array is not None
        return broadcast_constant(array, layout, value.name)
    tensor = builder.read(value, tuple(axis - missing for axis in layout if axis >= missing))
    positions = iter(range(value.rank))
    return keep_axes(builder, tensor, [next(positions) if axis >= missing else None for axis in layout])


def broadcast_constant(array: np.ndarray, layout: Layout, name: str = "constant") -> Tensor:
    """Without leading axes of size 1, so that one number has rank 0 and one for each channel has rank 1."""
    array = array.reshape((1,) * (len(layout) - array.ndim) + array.shape).transpose(layout)
    while array.ndim and len(array) == 1:
        array = array[0]
    return constant(array, name)


def write_function(builder: Builder, node: Node, values: Sequence[Value], function: Callable[..., Term]) -> None:
    """Make the node's output that function of the values."""
    require_float(*values)
    layout = cheapest_layout(builder, values)
    result = function(*(read_broadcast(builder, value, layout) for value in values))
    builder.write(node.output(), builder.elementwise(result) if isinstance(result, Step) else result, layout)
