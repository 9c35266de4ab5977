"""Constant weights, and the one layer that multiplies by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...graph.ir import FLOAT, Tensor
from ...read.source import Node, Value, require
from ..builder import Builder
from ._functions import require_float

_ROUNDING_ERROR = 1e-5  # a few steps of float32


@dataclass(frozen=True)
class Weights:
    values: np.ndarray
    steps: np.ndarray | None  # in a QDQ model, the scale by which each weight's code was multiplied

    @classmethod
    def of(cls, value: Value) -> "Weights":
        require_float(value)
        values = value.require_constant("weight tensor")
        require(values.size, f"its weight tensor '{value.name}' is empty")
        require(np.isfinite(values).all(), f"its weight tensor '{value.name}' holds an infinity or a NaN")
        return cls(values, _steps(value))

    def map(self, rearrange: Callable[[np.ndarray], np.ndarray]) -> "Weights":
        return Weights(rearrange(self.values), None if self.steps is None else rearrange(self.steps))

    def prescribed(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The integers and the scales, if the codes are whole and have one scale for each index of the first axis."""
        if self.steps is None:
            return None
        steps = np.abs(self.steps).reshape(len(self.steps), -1)
        scales = steps.max(axis=1)
        if not ((steps == scales[:, None]) | (steps == 0)).all():
            return None
        scales = np.where(scales > 0, scales, 1).astype(FLOAT)
        multiples = self.values / scales.reshape(-1, 1, 1, 1)
        codes = np.rint(multiples)
        if not np.allclose(codes, multiples, rtol=_ROUNDING_ERROR, atol=0):  # as with codes of a float8 type
            return None
        fitting = [dtype for dtype in (np.int8, np.int16) if np.abs(codes).max() <= np.iinfo(dtype).max]
        return (np.ascontiguousarray(codes, fitting[0]), scales) if fitting else None


def _steps(value: Value) -> np.ndarray | None:
    node = value.producer
    if node is None or node.op_type not in ("DequantizeLinear", "Transpose", "Identity", "Reshape", "Unsqueeze"):
        return None
    shape = value.require_constant("weight tensor").shape
    if node.op_type == "DequantizeLinear":
        return np.broadcast_to(_scales(node, shape), shape)
    steps = _steps(node.input())
    if steps is None:
        return None
    return steps.transpose(node.attributes.get("perm")) if node.op_type == "Transpose" else steps.reshape(shape)


def _scales(dequantize: Node, shape: tuple[int, ...]) -> np.ndarray:
    """Shaped to broadcast against the weights."""
    scales = dequantize.input(1).require_constant("scale").astype(FLOAT)
    if scales.size == 1:
        return scales.reshape(())
    axis = dequantize.attributes.get("axis", 1) % len(shape)
    if block := dequantize.attributes.get("block_size", 0):
        return scales.take(np.arange(shape[axis]) // block, axis)
    return scales.reshape([-1] + [1] * (len(shape) - 1 - axis))


def conv(
    builder: Builder,
    x: Tensor,
    weights: Weights,
    bias: np.ndarray | None = None,
    groups: int = 1,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    padding: str = "explicit",
) -> Tensor:
    """The weights are [Cout, KH, KW, Cin / groups]. The input is NHWC, or has any rank if the layer is pointwise."""
    channels, *kernel, depth = weights.values.shape
    require(x.channels in (None, depth * groups) and channels % groups == 0, "its weights do not fit its input")
    require(bias is None or bias.shape in ((), (1,), (channels,)), "its bias does not fit its weights")
    bias = np.zeros(channels, FLOAT) if bias is None else np.broadcast_to(bias, channels).astype(FLOAT)
    require(np.isfinite(bias).all(), "its bias holds an infinity or a NaN")
    dilations = [dilation if taps > 1 else 1 for dilation, taps in zip(dilations, kernel, strict=True)]
    shape = [*x.shape[:-1], channels]
    for axis in range(2 if len(shape) == 4 else 0):
        if (size := shape[1 + axis]) is not None:
            spare = pads[axis] + pads[2 + axis] - (kernel[axis] - 1) * dilations[axis] if padding == "explicit" else 0
            require(size + spare > 0 or not spare, "its kernel is larger than its padded input")
            shape[1 + axis] = (size + spare - 1) // strides[axis] + 1
    geometry = {"strides": list(strides), "dilations": dilations, "pads": list(pads), "padding": padding}
    values = np.ascontiguousarray(weights.values, FLOAT)
    result = builder.layer("conv", [x], tuple(shape), FLOAT, weights=values, bias=bias, groups=groups, **geometry)
    builder.graph.layers[-1].prescribed_weights = weights.prescribed()
    return result
