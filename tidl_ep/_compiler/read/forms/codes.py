"""Quantized tensors as the real values that they stand for."""

from typing import NamedTuple

import numpy as np

from ...graph.ir import FLOAT
from ..folding import DATA_MOVEMENT
from ..source import Node, Value, require
from .recipe import MICROSOFT, Definition, Recipe, Results, Term

BYTES = frozenset(map(np.dtype, ("uint8", "int8")))

_MEASURING = {"Shape", "Size", "ArgMax", "ArgMin"}
_PICKING = {"MaxPool", "Resize", "Pad"}


class Format(NamedTuple):
    """Both arrays have rank 0, or one entry for each index of some axis."""

    scale: np.ndarray
    zero: np.ndarray

    @classmethod
    def of(cls, scale: Value | np.ndarray, zero: Value | None, dtype: np.dtype | None) -> "Format":
        scales = scale.require_constant("scale") if isinstance(scale, Value) else scale
        require(zero or dtype in BYTES, f"its codes have the type {dtype}", "quantize to 8 bits")
        zeros = zero.require_constant("zero point") if zero else np.zeros((), dtype)
        is_along_one_axis = all(array.size in (1, *array.shape[-1:]) for array in (scales, zeros))
        require(is_along_one_axis, "its scales or zero points vary along more than one axis")
        return cls(*np.broadcast_arrays(*(a.reshape(-1 if a.size > 1 else ()) for a in (scales.astype(FLOAT), zeros))))

    def dequantized(self, r: Recipe, codes: Term, axis: int = 0) -> str:
        # Unlike ONNX's operator, ONNX Runtime's takes an axis in every opset.
        return r.op("DequantizeLinear", codes, *self, axis=axis, domain=MICROSOFT)

    def quantized(self, r: Recipe, real: Term) -> str:
        require(self.scale.size == 1, "its result has more than one scale")
        return r.op("QuantizeLinear", real, *self, domain=MICROSOFT)

    def floats(self, codes: np.ndarray, axis: int = -1) -> np.ndarray:
        """A constant's values, which then prescribe nothing."""
        shape = (-1,) + (1,) * (codes.ndim - 1 - axis % codes.ndim)
        return (codes.astype(FLOAT) - self.zero.astype(FLOAT).reshape(shape)) * self.scale.reshape(shape)


def format_of(codes: Value) -> Format | None:
    """The one scale and zero point with which they were made, if that is known."""
    node = codes.producer
    if node is None or node.known_type != "QuantizeLinear" or codes.dtype not in BYTES or node.input().dtype != FLOAT:
        return None
    if any(value.constant is None or value.constant.size != 1 for value in node.reads[1:]):
        return None
    return Format.of(node.input(1), node.optional(2), codes.dtype)


def definition_on_codes(node: Node) -> Definition | None:
    """For a standard operator that only moves or picks codes. On their real values it needs no layers for integers."""
    if node.domain or node.op_type not in DATA_MOVEMENT | _MEASURING | _PICKING or not node.reads:
        return None
    data = node.reads if node.op_type == "Concat" else node.reads[:1]
    form = format_of(data[0])
    if form is None or any(format_of(value) != form for value in data[1:]):
        return None
    if node.op_type == "MaxPool" and len(node.outputs) > 1:
        return None
    if node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":  # it fills with a code
        return None

    def on_real_values(r: Recipe, _: Node) -> Results:
        inputs: list[Term | None] = [*(form.dequantized(r, value) for value in data), *node.inputs[len(data) :]]
        if node.op_type == "Pad":
            inputs[2:3] = [form.dequantized(r, node.optional(2) or np.zeros((), data[0].dtype))]
        results = r.op_with_outputs(node.op_type, len(node.outputs), *inputs, **node.attributes)
        return [name if node.op_type in _MEASURING else form.quantized(r, name) for name in results]

    return on_real_values
