"""Tells a malformed node from a fault of the compiler, by showing the node to ONNX Runtime."""

import re

import numpy as np
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from ..graph.ir import FLOAT
from ..read.folding import literal_session, model_of_node
from ..read.source import Node

_COMPLAINTS = (
    *(runtime_errors.Fail, runtime_errors.InvalidArgument, runtime_errors.InvalidGraph),
    runtime_errors.RuntimeException,
)
_WRAPPING = re.compile(r"(?s)^\[ONNXRuntimeError\] : \d+ : \w+ : (.*Status Message: )?")


def complaint_about(node: Node) -> str:
    """Why ONNX Runtime refuses the node whatever it is fed, or nothing if that cannot be shown."""
    variables = [value for value in dict.fromkeys(node.reads) if value.constant is None]
    inputs = [
        helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), value.known_shape)
        for value in variables
        if value.dtype is not None
    ]
    if len(inputs) < len(variables):
        return ""
    constants = {value.name: value.constant for value in node.reads if value.constant is not None}
    # Made-up sizes or integers could be refused for their own sake.
    shapes = {v.name: v.shape for v in variables if v.dtype == FLOAT and v.known_shape and None not in v.shape}
    try:
        session = literal_session(model_of_node(node, constants, inputs))
        if len(shapes) == len(variables) and not any(value.from_shapes for value in variables):
            session.run(None, {name: np.ones(np.array(shape), FLOAT) for name, shape in shapes.items()})
    except _COMPLAINTS as error:
        return _WRAPPING.sub("", str(error)).strip()
    except runtime_errors.NotImplemented:
        pass
    return ""
