"""Operators that pass their input on, perhaps as another type."""

import numpy as np

from ...graph.ir import FLOAT, step
from ...read.source import Node, UnsupportedError, require
from ..builder import ELEMENT_TYPES, Builder
from ._functions import require_exact, truth_values
from ._layers import cast, integer_op
from .registry import lowers


@lowers("Identity", "Dropout")
def identity(builder: Builder, node: Node) -> None:
    """Tensors only. Dropout in inference mode, with its mask unused."""
    if mode := node.optional(2):
        is_training = mode.require_constant("training mode").any()
        require(not is_training, "it is in training mode", "export the model in evaluation mode")
    layout = builder.layout_of(node.input())
    builder.write(node.output(), builder.read(node.input(), layout), layout)


@lowers("Cast", "CastLike")
def convert(builder: Builder, node: Node) -> None:
    """Between float32 and integer types. A float must be exact to become an integer, and only integers of at most 16
    bits, sizes and indices become floats."""
    source, target = node.input(), node.output().dtype
    layout = builder.layout_of(source)
    result = tensor = builder.read(source, layout)
    if target is None or (target not in ELEMENT_TYPES and target != np.bool_):
        raise UnsupportedError(f"it casts to {target}", "keep the model in float32")
    if source.dtype == FLOAT and target != FLOAT:
        require_exact(builder, source)
    if target == np.bool_:
        if tensor.dtype == FLOAT:
            result = truth_values(builder, step("sub", 1, step("equal", tensor, 0)))
        else:
            result = integer_op(builder, "not", integer_op(builder, "equal", tensor, 0))
    elif target != FLOAT or node.takes_integers or source.dtype in (np.int8, np.bool_):
        result = cast(builder, tensor, target)
    elif tensor.dtype != FLOAT:
        require(tensor.dtype.itemsize <= 2, f"the integers in '{source.name}' would be quantized once they are floats")
        result = builder.layer("elementwise", [tensor], tensor.shape)
    builder.write(node.output(), result, layout)
