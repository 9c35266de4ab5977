"""One TFLite operator, as its converter sees it.

Converters work on real values: a quantized tensor is a QuantizeLinear and a DequantizeLinear around them. Axes are
moved only when an operator needs another order, so images stay channels-first from one convolution to the next.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from onnx import helper

from ..onnx_graph import ConversionError, OnnxGraph, Operand, Shape
from .reader import MAX_RANK, Operator, Quantization, Tensor

FLOAT = np.dtype(np.float32)
CHANNELS_FIRST = (0, 3, 1, 2)
_MAX_FOLDED_ELEMENTS = 1 << 24
_CLAMPS = {2: (-1.0, 1.0), 3: (0.0, 6.0)}  # by ActivationFunctionType

Order = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    """An ONNX tensor that holds a TFLite one. Its axis i is the TFLite tensor's axis `order[i]`."""

    name: str
    order: Order


@dataclass
class Conversion:
    """What the operators so far have made."""

    graph: OnnxGraph
    names: dict[Tensor, str]
    inputs: set[Tensor]
    values: dict[Tensor, Value] = field(default_factory=dict)
    writers: dict[Tensor, "Operation"] = field(default_factory=dict)
    node_names: dict[str, str] = field(default_factory=dict)
    aliases: dict[Tensor, Tensor] = field(default_factory=dict)  # the constant of which a tensor is another form
    window_positions: dict[Tensor, Value] = field(default_factory=dict)  # pooling's indices, as integers
    transposed: dict[tuple[Value, Order], str] = field(default_factory=dict)
    folded_elements: int = 0


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ConversionError(problem)


def native(rank: int) -> Order:
    return tuple(range(rank))


def without_axes(order: Order, axes: Collection[int]) -> Order:
    """The order of what remains when those TFLite axes are gone."""
    kept = sorted(set(order) - set(axes))
    return tuple(kept.index(axis) for axis in order if axis in kept)


class Operation:
    def __init__(self, conversion: Conversion, operator: Operator) -> None:
        self.conversion, self.operator, self.graph = conversion, operator, conversion.graph
        self.name = conversion.names[operator.outputs[0]]

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def tensor(self, index: int) -> Tensor:
        require(self.has(index), f"its input {index} is missing")
        tensor = cast(Tensor, self.operator.inputs[index])
        return self.conversion.aliases.get(tensor, tensor)

    def value(self, index: int = 0) -> Value:
        tensor, values = self.tensor(index), self.conversion.values
        if tensor not in values:
            require(tensor.constant is not None, f"no earlier operator writes its input '{tensor.name}'")
            values[tensor] = Value(self.graph.named(self.name, _real_constant(tensor)), native(len(tensor.shape)))
        return values[tensor]

    def order(self, index: int = 0) -> Order:
        return native(self.rank(index)) if self.tensor(index).constant is not None else self.value(index).order

    def rank(self, index: int = 0) -> int:
        return len(self.shape(index))

    def dtype(self, index: int = 0) -> np.dtype:
        return self.graph.dtypes[self.value(index).name]

    def shape(self, index: int = 0) -> Shape:
        """In TFLite's order."""
        if (tensor := self.tensor(index)).constant is not None:
            return tensor.shape
        value = self.value(index)
        return tuple(size for _, size in sorted(zip(value.order, self.graph.shapes[value.name] or (), strict=True)))

    def static_shape(self, index: int = 0) -> tuple[int, ...]:
        require(None not in self.shape(index), "it needs sizes that the model leaves open")
        return cast(tuple[int, ...], self.shape(index))

    def axis(self, axis: int, rank: int | None = None) -> int:
        rank = self.rank() if rank is None else rank
        require(-rank <= axis < rank, f"its axis {axis} is not one of {rank}")
        return axis % rank

    def is_constant(self, index: int) -> bool:
        return self.value(index).name in self.graph.constants

    def constant(self, index: int) -> np.ndarray:
        require(self.is_constant(index), f"its input '{self.tensor(index).name}' must be constant")
        return self.graph.constants[self.read(index)]

    def integers(self, index: int, count: int | None = None) -> list[int]:
        values = self.constant(index).ravel()
        fits = values.dtype.kind == "i" and count in (None, values.size) and values.size <= 1 << 16
        require(fits, f"its input '{self.tensor(index).name}' must hold {count or 'a few'} integer(s)")
        return values.tolist()

    def int64(self, index: int) -> str:
        return self.cast(self.read(index), np.dtype(np.int64))

    def read(self, index: int = 0, order: Order | None = None) -> str:
        """The input with its axes in that order, by default TFLite's."""
        return self.arranged(self.value(index), order)

    def arranged(self, value: Value, order: Order | None = None) -> str:
        order = native(len(value.order)) if order is None else order
        require(len(order) == len(value.order), f"it needs an input with {len(order)} axes, not {len(value.order)}")
        if order == value.order:
            return value.name
        if (value, order) not in self.conversion.transposed:
            perm = [value.order.index(axis) for axis in order]
            if value.name in self.graph.constants:
                name = self.graph.named(self.name, self.graph.constants[value.name].transpose(perm))
            else:
                name = self.node("Transpose", value.name, perm=perm)
            self.conversion.transposed[value, order] = name
        return self.conversion.transposed[value, order]

    def weights(self, index: int, order: Order, data: int = 0) -> str:
        """Like `read`, but the codes and scales are kept if the input `data` is quantized too."""
        tensor = self.tensor(index)
        if tensor.constant is None or tensor.quantization is None or tensor.dtype.itemsize > 2:
            return self.read(index, order)
        require(len(order) == len(tensor.shape), f"its weights must have {len(order)} axes")
        if (
            self.tensor(data).quantization is None
            and self.operator.inputs[index] is tensor
            and tensor.dtype == np.uint8
        ):
            # Early converters typed the signed weights of a float operator as unsigned.
            signed = tensor.constant.view(np.int8) * _along_axis(tensor, tensor.quantization.scales)
            return self.graph.named(self.name, signed.transpose(order))
        if self.tensor(data).quantization is None:
            return self.read(index, order)
        axis = order.index(tensor.quantization.axis)
        return self.dequantized(tensor.constant.transpose(order), tensor.quantization, axis)

    def bias(self, index: int, channels: int | None, data: int = 0, weights: int = 1) -> list[str]:
        """None or one. The scale of an integer bias is that of the products, whatever the file says."""
        if not self.has(index):
            return []
        require(self.shape(index) == (channels,), "its bias does not fit its weights")
        codes, formats = self.tensor(index).constant, [self.tensor(i).quantization for i in (data, weights)]
        if codes is None or codes.dtype.kind != "i" or formats[0] is None or formats[1] is None:
            return [self.read(index)]
        scales = formats[0].scales[0] * formats[1].scales
        require(scales.size in (1, channels), "its weights must have one scale, or one for each output")
        if codes.dtype != np.int32:
            return [self.graph.named(self.name, (codes * scales).astype(FLOAT))]
        return [self.dequantized(codes, Quantization(scales, np.zeros(scales.shape, np.int32), 0))]

    def dequantized(self, codes: Operand, quantization: Quantization, axis: int = 0) -> str:
        return self.graph.add(self.name, "DequantizeLinear", codes, *_parameters(quantization), axis=axis)[0]

    def quantized(self, real: str, quantization: Quantization) -> str:
        fits = quantization.scales.size == 1 and quantization.zero_points.itemsize <= 2
        require(fits, "a computed tensor must have one scale, and codes of 8 or 16 bits")
        return self.graph.add(self.name, "QuantizeLinear", real, *_parameters(quantization))[0]

    def cast(self, x: str, dtype: np.dtype) -> str:
        return x if self.graph.dtypes[x] == dtype else self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def activated(self, x: str, kind: int | None = None) -> str:
        """After the activation that is fused into the operator."""
        kind = self.option("FusedActivationFunction") if kind is None else kind
        require(kind in (0, 1, *_CLAMPS), f"its fused activation, number {kind}, is not supported")
        if kind in _CLAMPS:
            return self.node("Clip", x, *(np.array(end).astype(self.graph.dtypes[x]) for end in _CLAMPS[kind]))
        return self.node("Relu", x) if kind else x

    def node(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        return self.nodes(op_type, 1, *inputs, **attributes)[0]

    def nodes(self, op_type: str, outputs: int, *inputs: Operand, **attributes: Any) -> list[str]:
        """The outputs of a new node. They are constants if its inputs are."""
        results = self.graph.add(self.name, op_type, *inputs, outputs=outputs, **attributes)
        shapes = [self.graph.shapes[name] for name in results]
        require(all(len(shape or ()) <= MAX_RANK for shape in shapes), f"it needs more than {MAX_RANK} axes")
        sources = set(self.graph.nodes[-1].input) - {""}
        if sources <= self.graph.constants.keys() and all(shape is not None and None not in shape for shape in shapes):
            size = sum(math.prod(cast(tuple[int, ...], shape)) for shape in shapes)
            if self.conversion.folded_elements + size <= _MAX_FOLDED_ELEMENTS and op_type not in _NOT_FOLDED:
                self.conversion.folded_elements += size
                self._fold({name: self.graph.constants[name] for name in sources})
        return results

    def _fold(self, arguments: dict[str, np.ndarray]) -> None:
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        node = self.graph.nodes[-1]
        try:
            arrays = ReferenceEvaluator(node, opsets={"": self.graph.opset}).run(None, arguments)
            for name, array in zip(node.output, cast(list[np.ndarray], arrays), strict=True):
                shape = cast(Sequence[int], self.graph.shapes[name])
                self.graph.constants[name] = np.asarray(array, self.graph.dtypes[name]).reshape(shape)
        except Exception as error:  # whatever NumPy raises for such values
            raise ConversionError(f"its constant inputs do not fit together: {error}") from error


# ONNX's own implementations of these are loops in Python. ONNX Runtime folds them when it opens the model.
_NOT_FOLDED = frozenset({"Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "LRN", "GatherND", "Erf", "Gelu"})


def _parameters(quantization: Quantization) -> list[np.ndarray]:
    """A channel of zeros may have the scale 0, which ONNX does not allow."""
    arrays = [np.maximum(quantization.scales, np.finfo(FLOAT).tiny), quantization.zero_points]
    return [array.reshape(()) if array.size == 1 else array for array in arrays]


def _along_axis(tensor: Tensor, numbers: np.ndarray) -> np.ndarray:
    assert tensor.quantization
    return numbers.reshape(() if numbers.size == 1 else (-1, *[1] * (len(tensor.shape) - 1 - tensor.quantization.axis)))


def _real_constant(tensor: Tensor) -> np.ndarray:
    assert tensor.constant is not None
    if tensor.quantization is None:
        return tensor.constant.astype(FLOAT, copy=False) if tensor.dtype.kind == "f" else tensor.constant
    scales, zero_points = (
        _along_axis(tensor, a) for a in (tensor.quantization.scales, tensor.quantization.zero_points)
    )
    return np.asarray((tensor.constant.astype(FLOAT) - zero_points) * scales, FLOAT)
