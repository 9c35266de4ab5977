"""QuantizeLinear and DequantizeLinear. A pair of them becomes a real tensor that is prescribed to their format."""

import numpy as np

from ...graph.ir import FLOAT, Quantization, Tensor, constant, step
from ...graph.layouts import Layout
from ...read.source import Node, Value, require
from ..builder import ELEMENT_TYPES, Builder
from ._functions import require_exact, require_float, unquantized
from ._layers import cast
from .registry import lowers

# For each type of code, the engine's type of the same width and what to add to get there.
_STORAGE = {"uint8": ("uint8", 0), "int8": ("uint8", 128), "int16": ("int16", 0), "uint16": ("int16", -32768)}


@lowers("QuantizeLinear")
@lowers("QuantizeLinear", domain="com.microsoft")
def quantize(builder: Builder, node: Node) -> None:
    """To 8 or 16 bits, signed or unsigned, with constant scales for the tensor or along an axis."""
    x, codes = node.input(), node.output()
    require_float(x)
    scale, zero, layout = _parameters(builder, node, x, codes)
    if x.exact and (codes.is_output or not all(undoes(reader, node) for reader in codes.consumers)):
        require_exact(builder, x)
    # These layers are dead unless something other than a DequantizeLinear reads the integers.
    limits = np.iinfo(str(codes.dtype))
    rounded = step("add", step("round", step("div", builder.read(x, layout), constant(scale))), constant(zero))
    whole = unquantized(builder, step("clamp", rounded, limits.min, limits.max))
    builder.write(codes, cast(builder, whole, limits.dtype if limits.dtype in ELEMENT_TYPES else np.int32), layout)


@lowers("DequantizeLinear")
@lowers("DequantizeLinear", domain="com.microsoft")
def dequantize(builder: Builder, node: Node) -> None:
    """From 8 or 16 bits, signed or unsigned, with constant scales for the tensor or along an axis. Constants may
    have any type and blocks."""
    codes, origin = node.input(), node.input().producer
    require_float(node.output())
    # Codes of a foreign type never cross a boundary, so their QuantizeLinear is in this subgraph.
    if origin and undoes(node, origin) and (builder.holds(origin.input()) or codes.dtype not in ELEMENT_TYPES):
        scale, zero, layout = _parameters(builder, node, origin.input(), codes)
        real = builder.read(origin.input(), layout)
        result = builder.layer("elementwise", [real], real.shape)
        builder.graph.layers[-1].nodes.insert(0, origin.name)
    else:
        scale, zero, layout = _parameters(builder, node, codes, codes)
        raw = _readable(builder, builder.read(codes, layout))
        result = builder.elementwise(step("mul", step("sub", raw, constant(zero)), constant(scale)))
    dtype, offset = _STORAGE[str(codes.dtype)]
    result.prescribed = Quantization(np.dtype(dtype), scale.ravel(), zero.astype(np.int32).ravel() + offset)
    builder.write(node.output(), result, layout)


def prescribed_range(node: Node, rank: int) -> list[np.ndarray]:
    """The least and the greatest result of a DequantizeLinear, shaped to broadcast with it."""
    limits, scale = np.iinfo(str(node.input().dtype)), node.input(1).require_constant("scale")
    shape = (-1,) + (1,) * (rank - 1 - node.attributes.get("axis", 1) % rank) if scale.size > 1 else ()
    return [np.reshape((end - _zero_point(node)) * scale, shape).astype(FLOAT) for end in (limits.min, limits.max)]


def _readable(builder: Builder, codes: Tensor) -> Tensor:
    """A function can read the engine's own two types as they are."""
    return unquantized(builder, cast(builder, codes, FLOAT)) if codes.dtype == np.int8 else codes


def _parameters(builder: Builder, node: Node, data: Value, codes: Value) -> tuple[np.ndarray, np.ndarray, Layout]:
    """The scales, the zero points as floats, and a layout of the data along whose last axis they lie."""
    require(str(codes.dtype) in _STORAGE, f"its codes have the type {codes.dtype}", "quantize to 8 or 16 bits")
    require_float(node.input(1))
    scale, zero = node.input(1).require_constant("scale"), _zero_point(node)
    require(not node.attributes.get("block_size", 0), "it has a scale for each block", "quantize along one axis")
    require(np.isfinite(scale).all() and (scale > 0).all(), "its scales are not all positive and finite")
    layout = builder.layout_of(data)
    if scale.size == 1:
        return scale.reshape(()), zero.reshape(()), layout
    axis = node.attributes.get("axis", 1) % data.rank
    return scale, np.broadcast_to(zero, scale.shape), (*(other for other in layout if other != axis), axis)


def _zero_point(node: Node) -> np.ndarray:
    given = node.optional(2)
    return given.require_constant("zero point").astype(FLOAT) if given else np.zeros((), FLOAT)


def undoes(second: Node, first: Node) -> bool:
    pair = first.known_type, second.known_type
    if pair != ("QuantizeLinear", "DequantizeLinear") or first.input().dtype != FLOAT:
        return False
    if any(value.constant is None for node in (first, second) for value in node.reads[1:]):
        return False
    ours, theirs = (node.input(1).require_constant("scale").ravel() for node in (first, second))
    same_axis = ours.size == 1 or first.attributes.get("axis", 1) == second.attributes.get("axis", 1)
    return same_axis and np.array_equal(ours, theirs) and bool((_zero_point(first) == _zero_point(second)).all())
