"""Collects the ONNX nodes of a Caffe network. Shapes are static, and known as soon as a node is added."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..._data.inputs import declared_shape
from ..._files import Error
from .prototxt import Message

OPSET = 17
MAX_ELEMENTS = 1 << 31

Shape = tuple[int, ...]


@dataclass
class Graph:
    proto: onnx.GraphProto = field(default_factory=lambda: onnx.GraphProto(name="caffe"))
    shapes: dict[str, Shape] = field(default_factory=dict)
    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    constants: dict[str, onnx.TensorProto] = field(default_factory=dict)

    def declare(self, name: str, shape: Sequence[int], element_type: int = onnx.TensorProto.FLOAT) -> None:
        self.shapes[name], self.types[name] = tuple(shape), helper.make_tensor_type_proto(element_type, shape)

    def unused_name(self, wanted: str) -> str:
        name, count = wanted, 0
        while name in self.shapes:
            name = f"{wanted}_{(count := count + 1)}"
        return name


@dataclass
class Layer:
    """One Caffe layer, as its converter sees it."""

    graph: Graph
    message: Message
    name: str
    bottoms: list[str]  # as ONNX tensors
    top_count: int
    blobs: list[np.ndarray]

    @property
    def x(self) -> str:
        return self.bottoms[0]

    @property
    def shape(self) -> Shape:
        return self.graph.shapes[self.x]

    def error(self, problem: str) -> Error:
        return self.message.error(f"layer '{self.name}': {problem}")

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise self.error(problem)

    def image_shape(self) -> Shape:
        self.require(len(self.shape) == 4, f"it needs an input with four axes, but gets {list(self.shape)}")
        return self.shape

    def axis(self, parameters: Message, default: int, name: str = "axis") -> int:
        axis, rank = parameters.integer(name, default), len(self.shape)
        self.require(-rank <= axis < rank, f"{name} is {axis}, but the input has {rank} axes")
        return axis % rank

    def blob(self, index: int, *shape: int) -> np.ndarray:
        self.require(
            index < len(self.blobs), "its weights are not in the .caffemodel; do the two files belong together?"
        )
        stored = self.blobs[index]
        # Older files pad every shape to four axes.
        fits = [size for size in stored.shape if size != 1] == [size for size in shape if size != 1]
        self.require(fits, f"it needs weights of shape {list(shape)}, but the .caffemodel has {list(stored.shape)}")
        return stored.reshape(shape)

    def node(self, op_type: str, *inputs: str | np.ndarray | float | list[int], **attributes: Any) -> str:
        """Add a node with one output. Arrays and floats become float32 constants, and lists int64 ones."""
        graph = self.graph
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = graph.unused_name(f"{self.name}/{op_type}")
        node = helper.make_node(op_type, names, [output], output, **attributes)
        try:
            schema = onnx.defs.get_schema(op_type, OPSET)
            types = {"": onnx.TypeProto()} | {name: graph.types[name] for name in names if name}
            known = {name: graph.constants[name] for name in names if name in graph.constants}
            result = onnx.shape_inference.infer_node_outputs(schema, node, types, known)[output]
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise self.error(f"its inputs and parameters do not fit together: {error}") from error
        shape = declared_shape(onnx.ValueInfoProto(type=result))
        sizes = [size or 0 for size in shape or ()]
        self.require(shape is not None and all(sizes), f"it has no output for an input of shape {list(self.shape)}")
        self.require(math.prod(sizes) <= MAX_ELEMENTS, f"its output of shape {sizes} is too large")
        graph.declare(output, sizes, result.tensor_type.elem_type)
        graph.proto.node.append(node)
        return output

    def _constant(self, value: np.ndarray | float | list[int]) -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        tensor = numpy_helper.from_array(array, self.graph.unused_name(f"{self.name}/constant"))
        self.graph.proto.initializer.append(tensor)
        self.graph.declare(tensor.name, array.shape, tensor.data_type)
        if isinstance(value, list):  # shape inference reads only these
            self.graph.constants[tensor.name] = tensor
        return tensor.name
