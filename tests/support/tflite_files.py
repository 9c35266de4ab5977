"""Writes small .tflite files, with the schema's own builders."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple
    data: np.ndarray | None = None
    scale: object = None
    zero: object = 0
    axis: int = 0
    signature: tuple | None = None
    kind: str | None = None  # if it is not the name of `dtype`
    sparsity: tuple | None = None  # traversal order, block map, and levels: a size, or segments and indices


class TfliteNet:
    """With `codes` as int8, uint8 or int16, every real tensor is quantized. Results' shapes are left to the reader."""

    def __init__(self, codes=None):
        self.codes, self.rng = codes and np.dtype(codes), np.random.default_rng(0)
        self.tensors, self.operators, self.inputs, self.outputs = [], [], [], []

    def tensor(self, dtype, shape=(), name=None, **fields):
        self.tensors.append(Tensor(name or f"t{len(self.tensors)}", np.dtype(dtype), tuple(shape), **fields))
        return self.tensors[-1]

    def real(self, shape=(), span=8.0, **fields):
        if not self.codes:
            return self.tensor("f", shape, **fields)
        zero = {"int8": -3, "uint8": 125, "int16": 0}[self.codes.name]
        return self.tensor(self.codes, shape, **({"scale": span / 256**self.codes.itemsize, "zero": zero} | fields))

    def input(self, *shape, **fields):
        self.inputs.append(self.real(shape or (1, 7, 10, 4), **fields))
        return self.inputs[-1]

    def constant(self, value, **fields):
        """Python's integers become int32, and its floats real values."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            tensor = self.real(array.shape)
            tensor.data = (np.rint(array / tensor.scale) + tensor.zero if self.codes else array).astype(tensor.dtype)
            return tensor
        array = array if isinstance(value, np.ndarray) else array.astype(np.int32)
        return self.tensor(array.dtype, array.shape, data=array, **fields)

    def weights(self, x, *shape, axis=0):
        """Random weights and a bias for the input x."""
        values = self.rng.normal(size=shape) / np.sqrt(np.prod(shape) / shape[axis]) / 2
        bias = self.rng.normal(size=shape[axis]) / 4
        if not self.codes:
            return self.constant(values), self.constant(bias)
        if self.codes == np.uint8:
            scale, zero, dtype = np.abs(values).max() / 120, 131, np.uint8
        else:
            scale, zero, dtype = np.abs(np.moveaxis(values, axis, 0)).reshape(shape[axis], -1).max(1) / 127, 0, np.int8
        codes = np.rint(np.moveaxis(np.moveaxis(values, axis, -1) / scale, -1, axis) + zero).astype(dtype)
        sums = np.rint(bias / scale / x.scale).astype(np.int64 if self.codes == np.int16 else np.int32)
        return self.constant(codes, scale=scale, zero=zero, axis=axis), self.constant(sums, scale=scale * x.scale)

    def op(self, kind, *inputs, options=None, out=None, custom=None, **fields):
        """`options` names the table of `fields`, without "Options". `out` is a tensor, a list of them or a count."""
        sources = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        results = [self.real() for _ in range(out)] if isinstance(out, int) else out or self.real()
        self.operators.append(
            (kind, sources, results if isinstance(results, list) else [results], options, fields, custom)
        )
        return results

    def conv(self, x, channels_in, channels_out, kernel=3, stride=1, out=None, **fields):
        weights = self.weights(x, channels_out, kernel, kernel, channels_in)
        return self.op(
            "CONV_2D", x, *weights, options="Conv2D", out=out, **({"StrideH": stride, "StrideW": stride} | fields)
        )

    def feeds(self):
        def draw(tensor):
            values = self.rng.uniform(-2, 2, tensor.shape)
            return (np.rint(values / tensor.scale) + tensor.zero if tensor.scale else values).astype(tensor.dtype)

        return {tensor.name: draw(tensor) for tensor in self.inputs}

    def save(self, path):
        """Unless `outputs` is set, they are those of the last operator."""
        self.outputs = self.outputs or self.operators[-1][2]
        path.write_bytes(_Writer(self).content())
        return path


class _Writer:
    def __init__(self, net):
        self.net, self.builder = net, flatbuffers.Builder()

    def table(self, kind, /, **fields):
        stored = {name: self.field(value) for name, value in fields.items() if value is not None}
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in stored.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return self.builder.EndObject()

    def field(self, value):
        """A tuple holds int32, and a list tables."""
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, tuple | np.ndarray):
            self.builder.Prep(16, np.asarray(value).nbytes if isinstance(value, np.ndarray) else 0)
            return self.builder.CreateNumpyVector(np.array(value, np.int32) if isinstance(value, tuple) else value)
        if isinstance(value, list):
            self.builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                self.builder.PrependUOffsetTRelative(offset)
            return self.builder.EndVector()
        return value

    def numbers(self, tensors):
        return tuple(-1 if tensor is None else self.net.tensors.index(tensor) for tensor in tensors)

    def level(self, level):
        if isinstance(level, int):
            return self.table("DimensionMetadata", DenseSize=level)
        segments, indices = (self.table("Int32Vector", Values=tuple(values)) for values in level)
        vectors = {"ArraySegmentsType": 1, "ArraySegments": segments, "ArrayIndicesType": 1, "ArrayIndices": indices}
        return self.table("DimensionMetadata", Format=1, **vectors)

    def tensor(self, tensor, buffer):
        quantization = sparsity = None
        if tensor.scale is not None:
            scales = np.atleast_1d(tensor.scale).astype("f")
            zeros = np.full(scales.shape, tensor.zero, np.int64)
            quantization = self.table(
                "QuantizationParameters", Scale=scales, ZeroPoint=zeros, QuantizedDimension=tensor.axis
            )
        if tensor.sparsity:
            order, blocks, levels = tensor.sparsity
            sparsity = self.table(
                "SparsityParameters", TraversalOrder=order, BlockMap=blocks, DimMetadata=list(map(self.level, levels))
            )
        kind = getattr(tflite.TensorType, tensor.kind or tensor.dtype.name.upper())
        fields = {"Shape": tensor.shape, "ShapeSignature": tensor.signature, "Quantization": quantization}
        return self.table("Tensor", Name=tensor.name, Type=kind, Buffer=buffer, Sparsity=sparsity, **fields)

    def operator(self, index, inputs, outputs, options, fields, custom):
        return self.table(
            "Operator",
            OpcodeIndex=index,
            Inputs=self.numbers(inputs),
            Outputs=self.numbers(outputs),
            BuiltinOptionsType=options and getattr(tflite.BuiltinOptions, f"{options}Options"),
            BuiltinOptions=options and self.table(f"{options}Options", **fields),
            CustomOptions=custom and np.frombuffer(custom, np.uint8),
        )

    def code(self, kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        custom = kind if number == tflite.BuiltinOperator.CUSTOM else None
        return self.table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(number, 127),
            BuiltinCode=number,
            CustomCode=custom,
            Version=1 + (kind == "BROADCAST_TO"),
        )

    def content(self):
        net = self.net
        data = [None if t.data is None else np.frombuffer(t.data.tobytes(), np.uint8) for t in net.tensors]
        graph = self.table(
            "SubGraph",
            Tensors=[self.tensor(tensor, index + 1) for index, tensor in enumerate(net.tensors)],
            Operators=[self.operator(index, *operator[1:]) for index, operator in enumerate(net.operators)],
            Inputs=self.numbers(net.inputs),
            Outputs=self.numbers(net.outputs),
        )
        buffers = [self.table("Buffer", Data=content) for content in (None, *data)]
        codes = [self.code(operator[0]) for operator in net.operators]
        model = self.table("Model", Version=3, OperatorCodes=codes, Subgraphs=[graph], Buffers=buffers)
        self.builder.Finish(model, b"TFL3")
        return bytes(self.builder.Output())
