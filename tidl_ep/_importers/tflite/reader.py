"""Reads a .tflite file into plain values. Only this module and `sparsity` meet the FlatBuffer, which may be damaged."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from ..._files import Error
from ..onnx_graph import MAX_ELEMENTS, Shape
from .sparsity import densified, member_names

MAX_RANK = 8
_MAX_DENSE_ELEMENTS = 1 << 28
_BUILTIN_CODE_SLOT = 10
_DTYPES = {
    **{name: np.dtype(name.lower()) for name in ("FLOAT16", "FLOAT32", "FLOAT64", "BOOL")},
    **{name: np.dtype(name.lower()) for bits in (8, 16, 32, 64) for name in (f"INT{bits}", f"UINT{bits}")},
    "INT4": np.dtype(np.int8),
}


@dataclass(frozen=True)
class Quantization:
    """real = (code - zero point) * scale, with one pair for the tensor or for each index along `axis`."""

    scales: np.ndarray
    zero_points: np.ndarray
    axis: int


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    open_shape: Shape  # with None where the model takes any size
    quantization: Quantization | None
    constant: np.ndarray | None
    obstacle: str = ""  # why the tensor cannot be converted, should an operator need it


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str  # such as CONV_2D, or the name of a custom operator
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]  # by the names of the schema's accessors, such as StrideW
    custom_options: bytes


@dataclass(frozen=True)
class Network:
    tensors: list[Tensor]
    operators: list[Operator]
    inputs: list[Tensor]
    outputs: list[Tensor]


def read_network(path: Path) -> Network:
    """The first subgraph, which is the one that an interpreter runs."""
    try:
        with path.open("rb") as file:
            content = file.read(8)
            if content[4:] != b"TFL3":
                raise Error(f"{path} is not a TFLite model")
            content += file.read()
    except OSError as error:
        raise Error(f"cannot read the model {path}: {error.strerror}") from error
    try:
        return _Reader(content).network()
    except (struct.error, ValueError, TypeError, LookupError, OverflowError) as error:
        raise Error(f"{path} is damaged or cut short; export or copy the TFLite model again") from error


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._model = tflite.Model.GetRootAs(content)
        # Any number of tables may point at one long vector, so the file's size alone would not bound the work.
        self._allowance = 4 * len(content) + (1 << 16)
        self._dense_allowance = _MAX_DENSE_ELEMENTS

    def network(self) -> Network:
        graph = _entry(self._model.Subgraphs, 0, self._model.SubgraphsLength())
        self._spend(16 * (graph.TensorsLength() + graph.OperatorsLength()))
        tensors = [self._tensor(graph.Tensors(index)) for index in range(graph.TensorsLength())]
        by_number = dict(enumerate(tensors))
        operators = [self._operator(graph.Operators(index), by_number) for index in range(graph.OperatorsLength())]
        inputs, outputs = ([by_number[n] for n in self._list(v)] for v in (graph.InputsAsNumpy, graph.OutputsAsNumpy))
        return Network(tensors, operators, inputs, outputs)

    def _spend(self, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise ValueError("it describes more than it can hold")

    def _vector(self, accessor: Callable[[], Any]) -> np.ndarray:
        vector = accessor()  # 0 if it is absent
        self._spend(np.size(vector))
        return vector if isinstance(vector, np.ndarray) else np.zeros(0, np.uint8)

    def _list(self, accessor: Callable[[], Any]) -> list[int]:
        return self._vector(accessor).tolist()

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace").replace("\0", "\ufffd")

    def _tensor(self, stored: Any) -> Tensor:
        name, shape = self._text(stored.Name()), tuple(self._list(stored.ShapeAsNumpy))
        signature = self._list(stored.ShapeSignatureAsNumpy)
        sizes = zip(shape, signature if len(signature) == len(shape) else shape, strict=True)
        open_shape = tuple(None if min(size, declared) < 0 else size for size, declared in sizes)
        kind = member_names(tflite.TensorType).get(stored.Type(), f"number {stored.Type()}")
        parameters, obstacle = stored.Quantization(), ""
        if kind not in _DTYPES:
            obstacle = f"has the type {kind}"
        elif len(shape) > MAX_RANK or math.prod(map(abs, shape)) > MAX_ELEMENTS:
            obstacle = f"has more than {MAX_RANK} axes or {MAX_ELEMENTS:,} elements"
        elif stored.IsVariable():
            obstacle = "keeps a state between runs"
        elif parameters and parameters.DetailsType():
            obstacle = "is quantized in blocks, or by a custom scheme"
        if obstacle:
            return Tensor(name, _DTYPES["FLOAT32"], (), (), None, None, obstacle)
        dtype = _DTYPES[kind]
        quantization = self._quantization(parameters, shape, dtype) if parameters and dtype.kind in "iu" else None
        return Tensor(name, dtype, shape, open_shape, quantization, self._constant(stored, kind, shape))

    def _quantization(self, stored: Any, shape: tuple[int, ...], dtype: np.dtype) -> Quantization | None:
        scales, zero_points = self._vector(stored.ScaleAsNumpy), self._vector(stored.ZeroPointAsNumpy)
        if not (np.isfinite(scales).all() and (scales >= 0).all()):
            raise ValueError("a scale is not a positive number")
        if not scales.any():
            return None
        # Some converters give a depthwise convolution's bias the axis of its weights.
        axis = stored.QuantizedDimension() if scales.size > 1 and len(shape) > 1 else 0
        zero_points = np.broadcast_to(zero_points if zero_points.size else 0, scales.shape)
        if (
            axis < 0
            or (scales.size > 1 and shape[axis] != scales.size)
            or (zero_points.astype(dtype) != zero_points).any()
        ):
            raise ValueError("the scales or zero points do not fit their tensor")
        return Quantization(scales, zero_points.astype(dtype), axis)

    def _constant(self, stored: Any, kind: str, shape: tuple[int, ...]) -> np.ndarray | None:
        if not stored.Buffer():
            return np.zeros(shape, _DTYPES[kind]) if shape == (0,) else None
        buffer = _entry(self._model.Buffers, stored.Buffer(), self._model.BuffersLength())
        if buffer.Offset() > 1:  # behind the FlatBuffer, as in large models
            data = np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        elif buffer.DataLength():
            data = buffer.DataAsNumpy()
        else:
            return np.zeros(shape, _DTYPES[kind]) if shape == (0,) else None
        if min(shape, default=0) < 0:
            raise ValueError("a constant has an open size")
        if kind == "INT4" or stored.Sparsity():
            self._dense_allowance -= max(math.prod(shape), data.size)
            if self._dense_allowance < 0:
                raise ValueError("the packed weights are too large")
        if kind == "INT4":  # the low half of a byte comes first
            values = (np.stack([data << 4, data], 1).view(np.int8) >> 4).ravel()
        else:
            values = data != 0 if kind == "BOOL" else data.view(_DTYPES[kind])
        if stored.Sparsity():
            return densified(values, shape, stored.Sparsity())
        return values[: math.prod(shape)].reshape(shape)

    def _operator(self, stored: Any, tensors: dict[int, Tensor]) -> Operator:
        code = _entry(self._model.OperatorCodes, stored.OpcodeIndex(), self._model.OperatorCodesLength())
        # A file may fill either field, but the package's BuiltinCode() reads only the older one for small numbers.
        number = max(code.DeprecatedBuiltinCode(), code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags))
        kind = member_names(tflite.BuiltinOperator).get(number, f"number {number}")
        return Operator(
            self._text(code.CustomCode()) if kind == "CUSTOM" else kind,
            [None if index == -1 else tensors[index] for index in self._list(stored.InputsAsNumpy)],
            [tensors[index] for index in self._list(stored.OutputsAsNumpy)],
            self._options(stored),
            self._vector(stored.CustomOptionsAsNumpy).tobytes(),
        )

    def _options(self, stored: Any) -> dict[str, Any]:
        kind, table = member_names(tflite.BuiltinOptions).get(stored.BuiltinOptionsType(), ""), stored.BuiltinOptions()
        if table is None or not hasattr(tflite, kind):
            return {}
        options = getattr(tflite, kind)()
        options.Init(table.Bytes, table.Pos)
        values = {}
        for field in _fields(kind):
            vector = getattr(options, f"{field}AsNumpy", None)
            value = self._list(vector) if vector else getattr(options, field)()
            values[field] = self._text(value) if isinstance(value, bytes) else value
        return values


@cache
def _fields(options: str) -> list[str]:
    helpers = ("Init", "Identifier", "AsNumpy", "Length", "IsNone")
    return [n for n in vars(getattr(tflite, options)) if not n.startswith(("_", "GetRoot")) and not n.endswith(helpers)]


def _entry(accessor: Callable[[int], Any], index: int, count: int) -> Any:
    """The schema's accessors check no index."""
    if index >= count:
        raise IndexError(index)
    return accessor(index)
