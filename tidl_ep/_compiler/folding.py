"""Computes the nodes whose inputs are all constant."""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from .source import Node

DATA_MOVEMENT = frozenset(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Split", "Slice", "Gather"}
    | {"Expand", "Tile", "DepthToSpace", "SpaceToDepth"}
)

_UNPREDICTABLE = ("Random", "Bernoulli", "Multinomial", "Dropout", "If", "Loop", "Scan")
_MAX_NEW_ELEMENTS = 1 << 24  # a larger result of small inputs is better computed at run time than stored
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def fold(node: Node, proto: onnx.NodeProto) -> None:
    """Give the node's outputs their values, if they are known while compiling."""
    if node.is_folded or any(value.constant is None for value in node.reads) or _is_too_large(node):
        return
    results = evaluate(node, proto, [value.constant if value else None for value in node.inputs])
    for value, result in zip(node.outputs, results, strict=False):
        if value:
            value.constant = result if value.dtype is None else result.astype(value.dtype, copy=False)
            value.dtype, value.known_shape = value.constant.dtype, result.shape


def evaluate(node: Node, proto: onnx.NodeProto, arguments: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The node's results for those inputs, or none if only ONNX Runtime can tell."""
    if node.op_type in ("QuantizeLinear", "DequantizeLinear") and node.domain in ("", "com.microsoft"):
        return _linear_quantization(node, *arguments)
    if node.domain or node.op_type.startswith(_UNPREDICTABLE):
        return []
    if node.op_type == "Constant":
        return [np.asarray(value, _CONSTANT_TYPES.get(key)) for key, value in node.attributes.items()]

    from onnx.reference import ReferenceEvaluator  # slow to import, and most optimised graphs never need it

    feeds = {name: array for name, array in zip(proto.input, arguments, strict=True) if name}
    inputs, outputs = ([onnx.ValueInfoProto(name=n) for n in names if n] for names in (feeds, proto.output))
    graph = onnx.helper.make_graph([proto], "folded", inputs, outputs)
    try:
        with np.errstate(all="ignore"):
            results = list(ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds))
    except Exception:  # the evaluator lacks some forms, and raises anything for them
        return []
    are_tensors = len(results) == len(node.outputs) and all(isinstance(r, np.ndarray | np.generic) for r in results)
    return [np.asarray(result) for result in results] if are_tensors else []


def _is_too_large(node: Node) -> bool:
    limit = _MAX_NEW_ELEMENTS + sum(value.constant.size for value in node.reads if value.constant is not None)
    sizes = (math.prod(size or 1 for size in value.known_shape or ()) for value in node.writes)
    return node.op_type != "Constant" and any(size > limit for size in sizes)


def along_quantized_axis(node: Node, parameter: np.ndarray, shape: Sequence[int | None]) -> np.ndarray:
    """The scale or zero point of a Q or DQ node, shaped to broadcast against its data."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = node.attributes.get("axis", 1) % len(shape)
    if block := node.attributes.get("block_size", 0):
        return parameter.take(np.arange(shape[axis] or 0) // block, axis)
    return parameter.reshape([-1] + [1] * (len(shape) - 1 - axis))


def _linear_quantization(
    node: Node, data: np.ndarray | None, scale: np.ndarray | None, zero_point: np.ndarray | None = None
) -> list[np.ndarray]:
    dtype = node.output().dtype
    if data is None or scale is None or dtype is None:
        return []
    scale = along_quantized_axis(node, scale, data.shape)
    zero = 0 if zero_point is None else along_quantized_axis(node, zero_point.astype(np.float64), data.shape)
    if node.op_type == "DequantizeLinear":
        return [np.asarray((data.astype(np.float64) - zero).astype(np.float32) * scale)]
    if dtype.kind not in "iu":
        return []
    return [np.asarray(np.clip(np.rint(data / scale) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max))]
