"""A model's inputs, and how an image lies in one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx

from .._files import Error
from .cameras import METADATA_PREFIX, Intake

IMAGE_CHANNELS = (1, 3, 4)
_REARRANGING = ("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None  # None is a size, or a rank, that the model leaves open
    code_format: tuple[float, int] | None = None  # the scale and zero point with which the model reads its integers
    intake: Intake | None = None  # if it takes a camera's frames

    @property
    def channels_last(self) -> bool:
        """Whether this looks like NHWC or HWC. ONNX's own order wins if both would do."""
        shape = self.shape or ()
        return len(shape) >= 3 and shape[-3] not in IMAGE_CHANNELS and shape[-1] in IMAGE_CHANNELS

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(a in (None, b) for a, b in zip(self.shape, shape, strict=True))

    def is_too_large(self, sizes: Iterable[int | None]) -> bool:
        """Whether a frame of these sizes would take 1 GB or more in float."""
        return math.prod(filter(None, sizes)) * max(self.dtype.itemsize, 4) >= 1 << 30

    def __str__(self) -> str:
        sizes = "any shape" if self.shape is None else f"[{', '.join(str(size or '?') for size in self.shape)}]"
        return f"input '{self.name}' ({self.dtype}, {sizes})"


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)


def model_inputs(model: onnx.ModelProto) -> list[Input]:
    """The inputs that must be fed; older exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    notes = {entry.key: entry.value for entry in model.metadata_props}
    inputs = []
    for value in model.graph.input:
        if value.name in weights:
            continue
        if not value.type.tensor_type.elem_type:
            raise Error(f"the model's input '{value.name}' is not a tensor; feed it from a script")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        code_format = _code_format(model.graph, value.name) if dtype.kind in "iu" and dtype.itemsize <= 2 else None
        intake = notes.get(METADATA_PREFIX + value.name)
        inputs.append(
            Input(value.name, dtype, declared_shape(value), code_format, Intake.from_json(intake) if intake else None)
        )
    return inputs


def _code_format(graph: onnx.GraphProto, name: str) -> tuple[float, int] | None:
    """That of the first node to give the integers a meaning, if it has one constant scale."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    forms = {name}
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute:
            constants[node.output[0]] = node.attribute[0].t
        elif not forms.intersection(node.input[:1]):
            continue
        elif node.op_type in _REARRANGING:
            forms.update(node.output)
        elif node.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
            try:
                stored = [constants[operand] for operand in node.input[1:3] if operand]
                scale, *zero_point = (onnx.numpy_helper.to_array(tensor).item() for tensor in stored)
            except (KeyError, ValueError, TypeError, OSError, onnx.checker.ValidationError):
                return None
            return (float(scale), int(sum(zero_point))) if 0 < scale < math.inf else None
    return None
