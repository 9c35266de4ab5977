"""Collects the ONNX nodes of a converted network. A tensor's type and shape are known as soon as its node is added."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._data.inputs import declared_shape

MAX_ELEMENTS = 1 << 31
_MAX_CONSTANT_BYTES = (1 << 31) - (1 << 26)  # protobuf's limit, less room for the nodes
_MAX_SHAPE_ELEMENTS = 64

Shape = tuple[int | None, ...]
# A tensor's name or a constant. A list is int64, and a Python number float32.
Operand = str | np.ndarray | np.generic | float | Sequence[int]


class ConversionError(Exception):
    """What is wrong with one layer. The importer adds the file and the layer's name."""


class OnnxGraph:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.shapes: dict[str, Shape | None] = {}
        self.dtypes: dict[str, np.dtype] = {}
        self.constants: dict[str, np.ndarray] = {}
        self._names: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._constant_bytes = 0

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._names:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._names.add(name)
        return name

    def declare(self, name: str, shape: Shape | None, dtype: np.dtype) -> None:
        if math.prod(size or 1 for size in shape or ()) > MAX_ELEMENTS:
            raise ConversionError(f"a tensor of shape {list(shape or ())} is too large")
        self._names.add(name)
        self.shapes[name], self.dtypes[name] = shape, dtype

    def named(self, stem: str, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        own_type = isinstance(operand, np.ndarray | np.generic)
        with np.errstate(over="ignore"):
            array = np.asarray(operand, None if own_type else np.int64 if isinstance(operand, Sequence) else np.float32)
        self._constant_bytes += array.nbytes
        if self._constant_bytes > _MAX_CONSTANT_BYTES:
            raise ConversionError("the weights exceed 2 GB, the limit of a model")
        name = self.new_name(f"{stem}/constant")
        self.constants[name] = array
        self.declare(name, array.shape, array.dtype)
        return name

    def add(self, stem: str, op_type: str, *inputs: Operand, outputs: int = 1, **attributes: Any) -> list[str]:
        """Append a node, and return the names of its outputs."""
        sources = [self.named(stem, operand) for operand in inputs]
        results = [self.new_name(f"{stem}/{op_type}") for _ in range(outputs)]
        node = helper.make_node(op_type, sources, results, results[0], **attributes)
        types = {name: self._type(name) if name else onnx.TypeProto() for name in sources}
        small = {name: self.constants[name] for name in sources if name in self.constants}
        known = {n: numpy_helper.from_array(a, n) for n, a in small.items() if a.size <= _MAX_SHAPE_ELEMENTS}
        try:
            schema = onnx.defs.get_schema(op_type, self.opset)
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, known)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            raise ConversionError(f"its inputs and parameters do not fit together: {error}") from error
        for name in results:
            tensor = inferred[name].tensor_type
            if any(size.HasField("dim_value") and size.dim_value < 1 for size in tensor.shape.dim):
                raise ConversionError(f"it has no output for an input of shape {list(self.shapes[sources[0]] or ())}")
            shape = declared_shape(onnx.ValueInfoProto(type=inferred[name]))
            self.declare(name, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        self.nodes.append(node)
        return results

    def model(
        self,
        title: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        tensor_names: Mapping[str, str],
        node_names: Mapping[str, str],
    ) -> onnx.ModelProto:
        """Of the nodes that the outputs need, with tensors and nodes renamed as the two tables say."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output) and node.output[0] not in self.constants:
                needed.update(node.input)
                nodes.append(node)
        opsets = [helper.make_opsetid("", self.opset)]
        model = onnx.ModelProto(opset_import=opsets, ir_version=helper.find_min_ir_version_for(opsets))
        graph = model.graph
        graph.name = title
        graph.node.extend(reversed(nodes))
        for node in graph.node:
            node.name = node_names.get(node.name, node.name)
            for names in (node.input, node.output):
                names[:] = [tensor_names.get(name, name) for name in names]
        for name, array in self.constants.items():
            if name in needed:
                graph.initializer.append(numpy_helper.from_array(array, tensor_names.get(name, name)))
        for values, ends in ((graph.input, inputs), (graph.output, outputs)):
            values.extend(helper.make_value_info(tensor_names.get(name, name), self._type(name)) for name in ends)
        return model

    def _type(self, name: str) -> onnx.TypeProto:
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(self.dtypes[name]), self.shapes[name])
