"""Collects the layers of a subgraph while its nodes are lowered.

Layout is lazy. An ONNX value is held with its axes in whatever order its producer found best, and is transposed only
when a consumer asks for another order. So a network of convolutions transposes at its two ends and nowhere else.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.ir import FLOAT, INDEX, Graph, Layer, Shape, Step, Tensor, constant
from ..graph.layouts import Layout, broadcast_shape, onnx_order, permuted
from ..read.source import Node, Value, require

MAX_RANK = 8
ELEMENT_TYPES = frozenset(map(np.dtype, ("float32", "uint8", "int8", "int16", "int32", "int64")))


class Builder:
    def __init__(self) -> None:
        self.graph = Graph()
        self.node: Node | None = None  # the one being lowered; it gives its name to new layers
        self._held: dict[Value, dict[Layout, Tensor]] = {}

    def holds(self, value: Value) -> bool:
        return value in self._held

    def layout_of(self, value: Value) -> Layout:
        """The order in which the value can be read at no cost."""
        return next(iter(self._held.get(value, ())), onnx_order(value.rank))

    def read(self, value: Value, layout: Layout | None = None) -> Tensor:
        """The value with its axes in that order, by default ONNX's. One that nothing wrote is an input of the graph."""
        layout = onnx_order(value.rank) if layout is None else tuple(layout)
        require(value.rank <= MAX_RANK, f"'{value.name}' has rank {value.rank}; the limit is {MAX_RANK}")
        if value.constant is not None:
            array = value.constant.astype(np.int64) if value.constant.dtype == np.bool_ else value.constant
            self._require_element_type(value, array.dtype)
            return constant(array.transpose(layout), value.name)
        if value not in self._held:
            tensor = Tensor(value.name, value.shape, self._require_element_type(value, value.dtype))
            self.graph.inputs.append(tensor)
            self.write(value, tensor)
        held = self._held[value]
        if layout not in held:
            source = self.layout_of(value)
            self.write(value, self.transpose(held[source], [source.index(axis) for axis in layout]), layout)
        return held[layout]

    def write(self, value: Value, tensor: Tensor, layout: Layout | None = None) -> None:
        """Record that the tensor holds the value, with its axes in that order."""
        layout = onnx_order(len(tensor.shape)) if layout is None else tuple(layout)
        if value.known_shape is not None:
            inferred = zip(tensor.shape, permuted(value.known_shape, layout), strict=True)
            tensor.shape = tuple(theirs if ours is None else ours for ours, theirs in inferred)
        if tensor.onnx_name is None:
            tensor.name, tensor.onnx_name, tensor.layout = value.name, value.name, layout
        tensor.exact |= value.from_shapes
        self._held.setdefault(value, {})[layout] = tensor

    def layer(
        self, kind: str, inputs: Sequence[Tensor], shape: Shape, dtype: np.dtype = FLOAT, **attributes: Any
    ) -> Tensor:
        """Add a layer with one output. Sizes in `shape` may be None; `write` fills in those that ONNX knows."""
        return self.layer_with_outputs(kind, inputs, [(shape, dtype)], **attributes)[0]

    def layer_with_outputs(
        self, kind: str, inputs: Sequence[Tensor], outputs: Sequence[tuple[Shape, np.dtype]], **attributes: Any
    ) -> list[Tensor]:
        name = self.node.name if self.node else kind
        prefix = f"{name}/{kind}_{len(self.graph.layers)}"
        tensors = [Tensor(f"{prefix}:{i}", tuple(shape), dtype) for i, (shape, dtype) in enumerate(outputs)]
        nodes = [name] if self.node else []
        self.graph.layers.append(Layer(kind, name, list(inputs), list(tensors), attributes, nodes=nodes))
        return tensors

    def elementwise(self, function: Step) -> Tensor:
        """Add a layer that computes the function of its operands."""
        shapes = [item.shape for item in function.walk() if isinstance(item, Tensor)]
        result = self.layer("elementwise", [], broadcast_shape(shapes))
        self.graph.layers[-1].function = function
        return result

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        if tuple(order) == onnx_order(len(order)):
            return tensor
        return self.layer("transpose", [tensor], permuted(tensor.shape, order), tensor.dtype, order=list(order))

    @staticmethod
    def _require_element_type(value: Value, dtype: np.dtype | None) -> np.dtype:
        if dtype == np.bool_:  # the partitioner keeps these away from boundaries
            return INDEX
        require(dtype is not None and dtype in ELEMENT_TYPES, f"'{value.name}' has the type {dtype or 'unknown'}")
        return np.dtype(dtype)
