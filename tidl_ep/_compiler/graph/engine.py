"""Stores the compiler's graphs, and runs them on the C++ engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _engine
from .ir import FLOAT, INDEX, PRESCRIBED_ROUND, RESULT, Graph, Layer, Quantization, Step, Tensor


def serialize(graph: Graph, metadata: str = "") -> bytes:
    return _engine.serialize(_encode(graph), metadata)


def deserialize(data: bytes) -> tuple[Graph, str]:
    """The graph as the engine sees it: what it does not need, such as ONNX names, is the metadata's to keep."""
    stored, metadata = _engine.parse(data)
    _engine.Network(stored, "")  # refuses a graph that makes no sense
    stored_tensors, stored_layers, inputs, outputs = stored
    tensors = [_decode_tensor(fields) for fields in stored_tensors]
    layers = [_decode_layer(fields, tensors) for fields in stored_layers]
    return Graph([tensors[index] for index in inputs], [tensors[index] for index in outputs], layers), metadata


@dataclass(frozen=True)
class LayerProfile:
    layer: Layer
    seconds: float  # the least of all repeats
    method: str
    multiply_accumulates: int


class Executable:
    """A graph with its weights packed. Quantized inputs, outputs and observed tensors are raw codes."""

    def __init__(self, graph: Graph, isa: str | None = None, any_size: bool = False) -> None:
        """With `any_size`, the sizes that tensors declare do not bind."""
        self._tensors = list(graph.tensors())
        self._inputs = list(graph.inputs)
        self._layers = list(graph.layers)
        self._network = _engine.Network(_encode(graph, any_size), isa or "")

    def run(
        self,
        inputs: Sequence[np.ndarray],
        threads: int = 1,
        observe: Callable[[Tensor, np.ndarray], object] | None = None,
    ) -> list[np.ndarray]:
        """`observe` gets each input, then each layer's outputs in order, and may keep the arrays."""
        arrays = _dense(inputs)
        if observe is None:
            return self._network.run(arrays, threads, None)[0]
        for tensor, array in zip(self._inputs, arrays, strict=True):
            observe(tensor, array)
        return self._network.run(arrays, threads, lambda index, array: observe(self._tensors[index], array))[0]

    def shapes(self, inputs: Sequence[np.ndarray]) -> dict[Tensor, tuple[int, ...]]:
        shapes, _, _ = self._network.plan(_dense(inputs))
        return {tensor: tuple(shape) for tensor, shape in zip(self._tensors, shapes, strict=True)}

    def arena_bytes(self, inputs: Sequence[np.ndarray]) -> int:
        """The memory that one run needs for its intermediate tensors."""
        return self._network.plan(_dense(inputs))[2]

    def profile(self, inputs: Sequence[np.ndarray], threads: int = 1, repeats: int = 10) -> list[LayerProfile]:
        arrays = _dense(inputs)
        _, jobs, _ = self._network.plan(arrays)
        times = np.min([self._network.run(arrays, threads, None)[1] for _ in range(repeats)], axis=0)
        return [
            LayerProfile(layer, float(seconds), *job)
            for layer, seconds, job in zip(self._layers, times, jobs, strict=True)
        ]


def _dense(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.require(array, requirements=["C", "A"]) for array in arrays]


def _encode(graph: Graph, any_size: bool = False) -> "_engine._Graph":
    indices = {tensor: index for index, tensor in enumerate(graph.tensors())}
    return (
        [_encode_tensor(tensor, any_size) for tensor in indices],
        [_encode_layer(layer, indices) for layer in graph.layers],
        [indices[tensor] for tensor in graph.inputs],
        [indices[tensor] for tensor in graph.outputs],
    )


def _encode_tensor(tensor: Tensor, any_size: bool) -> "_engine._Tensor":
    own = (None,) * len(tensor.shape) if any_size else tensor.shape
    declared = own if tensor.constant is None else tensor.constant.shape
    shape = [-1 if size is None else int(size) for size in declared]
    if (stored := tensor.quantization) is None:
        return tensor.name, np.dtype(tensor.dtype), [], [], shape, tensor.constant
    scales, zero_points = stored.scales.tolist(), stored.zero_points.tolist()
    return tensor.name, np.dtype(stored.dtype), scales, zero_points, shape, tensor.constant


def _decode_tensor(fields: "_engine._Tensor") -> Tensor:
    name, dtype, scales, zero_points, sizes, constant = fields
    shape = tuple(None if size < 0 else size for size in sizes)
    if not scales:
        return Tensor(name, shape, dtype, constant)
    quantization = Quantization(dtype, np.array(scales, FLOAT), np.array(zero_points, np.int32))
    return Tensor(name, shape, FLOAT, constant, quantization)


def _encode_layer(layer: Layer, indices: dict[Tensor, int]) -> "_engine._Layer":
    attributes = layer.attributes | (_encode_function(layer.function) if layer.function else {})
    return (
        layer.kind,
        layer.name,
        [indices[tensor] for tensor in layer.reads],
        [indices[tensor] for tensor in layer.outputs],
        {name: _encode_attribute(value) for name, value in attributes.items()},
    )


def _decode_layer(fields: "_engine._Layer", tensors: list[Tensor]) -> Layer:
    kind, name, input_indices, output_indices, stored = fields
    inputs = [tensors[index] for index in input_indices]
    attributes = {key: _decode_attribute(value) for key, value in stored.items()}
    function = None
    if "steps" in attributes:
        own = len(inputs) - attributes.pop("operands")
        function = _decode_function(inputs[own:], attributes.pop("steps").split(), attributes.pop("arguments").tolist())
        del inputs[own:]
    return Layer(kind, name, inputs, [tensors[index] for index in output_indices], attributes, function)


def _encode_attribute(value: Any) -> np.ndarray | str:
    if isinstance(value, str | np.ndarray):
        return value
    array = np.asarray(value)
    return array.astype(FLOAT if array.dtype.kind == "f" and array.size else INDEX)


def _decode_attribute(value: np.ndarray | str) -> Any:
    is_number = isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype in (FLOAT, INDEX)
    return np.asarray(value).item() if is_number else value


def _encode_function(function: Step) -> dict[str, Any]:
    """Number the values as csrc/ops/function.h describes."""
    items = function.walk()
    operands = [item for item in items if isinstance(item, Tensor)]
    steps = [item for item in items if isinstance(item, Step) and item is not RESULT]
    numbers = {item: number for number, item in enumerate([RESULT, *operands, *steps])}
    return {
        "operands": len(operands),
        "steps": " ".join("round" if step.op == PRESCRIBED_ROUND else step.op for step in steps),
        "arguments": [numbers[argument] for step in steps for argument in step.arguments],
    }


def _decode_function(operands: list[Tensor], ops: list[str], arguments: list[int]) -> Step:
    values: list[Step | Tensor] = [RESULT, *operands]
    numbers = iter(arguments)
    arities = _engine.step_arities()
    function = RESULT
    for op in ops:
        function = Step(op, tuple(values[next(numbers)] for _ in range(arities[op])))
        values.append(function)
    return function
