"""Computes the nodes whose inputs are all constant. ONNX Runtime does the work, so the values are its own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from .source import Node

DATA_MOVEMENT = frozenset(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Split", "Slice", "Gather"}
    | {"Expand", "Tile", "DepthToSpace", "SpaceToDepth"}
)

_UNPREDICTABLE = ("Random", "Bernoulli", "Multinomial", "Dropout", "If", "Loop", "Scan")
_MAX_NEW_ELEMENTS = 1 << 24  # a larger result of small inputs is better computed at run time than stored
_IR_VERSION = 10  # the first with 4-bit types
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def fold(node: Node) -> None:
    """Give the node's outputs their values, if they are known while compiling."""
    if node.is_folded or any(value.constant is None for value in node.reads) or _is_too_large(node):
        return
    results = evaluate(node, [value.constant if value else None for value in node.inputs])
    for value, result in zip(node.writes, results, strict=False):
        if value.dtype is None or value.dtype == result.dtype:  # NumPy lacks some of ONNX's types
            value.constant, value.dtype, value.known_shape = result, result.dtype, result.shape


def evaluate(node: Node, arguments: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The node's results for those inputs, or none if it must be left for run time."""
    if not node.known_type or node.op_type.startswith(_UNPREDICTABLE):
        return []
    if node.op_type == "Constant":
        return [np.asarray(value, _CONSTANT_TYPES.get(key)) for key, value in node.attributes.items()]
    given = {name: array for name, array in zip(node.proto.input, arguments, strict=True) if array is not None}
    model = model_of_node(node, given)
    try:
        results = literal_session(model).run(None, {})
    except Exception:  # ONNX Runtime's errors have no common base; it will report this one when it runs the node
        return []
    return results if all(isinstance(result, np.ndarray) for result in results) else []


def model_of_node(
    node: Node, constants: Mapping[str, np.ndarray], inputs: Sequence[onnx.ValueInfoProto] = ()
) -> onnx.ModelProto:
    outputs = [onnx.ValueInfoProto(name=name) for name in node.proto.output if name]
    initializers = list(map(numpy_helper.from_array, constants.values(), constants))
    graph = helper.make_graph([node.proto], "alone", inputs, outputs, initializers)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(node.domain, node.opset)], ir_version=_IR_VERSION
    )


def literal_session(model: onnx.ModelProto, libraries: Sequence[str] = ()) -> ort.InferenceSession:
    """Runs the model as written. Fused kernels depart from it, above all for QDQ; threads would not survive a fork."""
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level, settings.enable_cpu_mem_arena = 1, 4, False
    for library in libraries:
        settings.register_custom_ops_library(library)
    return ort.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"], enable_fallback=0)


def _is_too_large(node: Node) -> bool:
    limit = _MAX_NEW_ELEMENTS + sum(value.constant.size for value in node.reads if value.constant is not None)
    sizes = (math.prod(size or 1 for size in value.known_shape or ()) for value in node.writes)
    return node.op_type != "Constant" and any(size > limit for size in sizes)
