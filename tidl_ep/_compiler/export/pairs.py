"""Writes the model with QuantizeLinear and DequantizeLinear around its quantized nodes."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ..graph.fixed_point import codes_of
from ..graph.ir import FLOAT, Quantization
from ..read.source import Node, Value
from .document import Document, proto_of
from .formats import Formats, format_within
from .placement import Placement
from .profiles import Profile
from .weights import Fitted

# Their constants are data, as opposed to parameters such as a Clip's bounds. A divisor could round to zero.
_TAKE_DATA = frozenset(
    {"Add", "Sub", "Mul", "Sum", "Max", "Min", "Concat", "PRelu", "MatMul", "Gemm", "Conv", "ConvTranspose"}
)


def with_pairs(
    document: Document, placement: Placement, formats: Formats, weights: Mapping[Node, Fitted] | None, profile: Profile
) -> onnx.ModelProto:
    """Without `weights`, all constants stay in float."""
    writer = _Writer(document)
    whole = {node for function in placement.functions if len(function.nodes) > 1 for node in function.nodes}
    with_constants = set() if weights is None else placement.nodes.keys() - whole - weights.keys()
    rounded = {
        value: writer.pair(value, value.name, formats[value]) for value in document.graph.inputs if value in formats
    }
    for node in document.graph.nodes:
        proto, is_quantized = proto_of(node), node in placement.nodes
        for position, value in enumerate(node.inputs):
            if value in rounded and (is_quantized or value.producer in placement.nodes):
                proto.input[position] = rounded[value]
            elif value and node in with_constants and _is_data(node, position, value):
                proto.input[position] = writer.constant(value, profile)
        if weights and node in weights:
            proto.input[1:] = writer.weights(node, weights[node], formats[node.input()])
        writer.protos.append(proto)
        for position, value in enumerate(node.outputs):
            if value and value in formats:
                # An output of the model keeps its name, which must then be that of the rounded tensor.
                is_last = value.is_output and is_quantized
                proto.output[position] = writer.new_name(f"{value.name}_float") if is_last else value.name
                rounded[value] = writer.pair(value, proto.output[position], formats[value])
    return document.written(writer.protos, writer.arrays)


def _is_data(node: Node, position: int, value: Value) -> bool:
    array = value.constant
    if array is None or array.dtype != FLOAT or not array.size or not np.isfinite(array).all():
        return False
    is_bias = position == 2 and node.op_type in ("Gemm", "Conv", "ConvTranspose")
    return (node.op_type in _TAKE_DATA and not is_bias) or (node.op_type == "Div" and array.size == 1)


class _Writer:
    def __init__(self, document: Document) -> None:
        self.new_name = deepcopy(document.names).new
        self.protos: list[onnx.NodeProto] = []
        self.arrays: dict[str, np.ndarray] = {}

    def pair(self, value: Value, source: str, form: Quantization) -> str:
        stem, steps = value.name, self._steps(value.name, form.scales[0], form.zero_points[0].astype(form.dtype))
        codes = self._node("QuantizeLinear", stem, [source, *steps], self.new_name(f"{stem}_quantized"))
        result = self.new_name(f"{stem}_dequantized") if source == value.name else value.name
        return self._node("DequantizeLinear", stem, [codes, *steps], result)

    def constant(self, value: Value, profile: Profile) -> str:
        array = value.require_constant("operand")
        form = format_within(profile, array, symmetric=profile.asymmetric is not None)
        codes = codes_of(array.ravel(), form).astype(form.dtype).reshape(array.shape)
        return self._stored(value.name, codes, form.scales[0], form.zero_points[0])

    def weights(self, node: Node, fitted: Fitted, source: Quantization) -> list[str]:
        names = [self._stored(node.input(1).name, fitted.codes, fitted.scales, axis=fitted.axis)]
        if fitted.bias is not None:
            stem = bias.name if (bias := node.optional(2)) else f"{node.name}/bias"
            names.append(self._stored(stem, fitted.bias, source.scales[0] * fitted.scales))
        return names

    def _stored(self, stem: str, codes: np.ndarray, scales: np.ndarray, zero_point: int = 0, axis: int = 0) -> str:
        steps = self._steps(stem, scales, np.full(np.shape(scales), zero_point, codes.dtype))
        inputs = [self._array(f"{stem}_quantized", codes), *steps]
        attributes = {"axis": axis} if np.ndim(scales) else {}
        return self._node("DequantizeLinear", stem, inputs, self.new_name(f"{stem}_dequantized"), **attributes)

    def _steps(self, stem: str, scales: np.ndarray, zero_points: np.ndarray) -> list[str]:
        return [self._array(f"{stem}_scale", scales), self._array(f"{stem}_zero_point", zero_points)]

    def _array(self, wanted: str, array: np.ndarray) -> str:
        self.arrays[name := self.new_name(wanted)] = np.asarray(array, order="C")
        return name

    def _node(self, op_type: str, stem: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.protos.append(
            helper.make_node(op_type, inputs, [output], self.new_name(f"{stem}_{op_type}"), **attributes)
        )
        return output
