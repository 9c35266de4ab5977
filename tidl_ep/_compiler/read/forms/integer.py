"""Operators on codes. With static scales they are a float operator between DequantizeLinear and QuantizeLinear. With
dynamic ones they are the float operator alone, which is calibrated like any other."""

from typing import Any

import numpy as np

from ...graph.ir import FLOAT
from ..source import Node, Value, require
from .attention import projected_attention, projection_widths
from .codes import Format, format_of
from .fused import WINDOW, embedded
from .recipe import Recipe, Results, Term, attributes_of, defines

_ONE = np.ones((), FLOAT)
_POOL = ("auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape", "pads", "strides")


def _format(node: Node, scale: int, dtype: np.dtype | None) -> Format:
    """The zero point follows the scale."""
    return Format.of(node.input(scale), node.optional(scale + 1), dtype)


def _real(r: Recipe, node: Node, position: int, axis: int | None = None) -> str:
    """Of the codes at that position, which their scale and zero point follow. Only along `axis` may those vary."""
    codes = node.input(position)
    form = _format(node, position + 1, codes.dtype)
    require(axis is not None or form.scale.size == 1, f"'{codes.name}' has more than one scale")
    return form.dequantized(r, codes, axis or 0)


def _coded(r: Recipe, node: Node, real: Term, scale: int, like: int = 0) -> str:
    return _format(node, scale, node.input(like).dtype).quantized(r, real)


def _bias(node: Node, position: int) -> np.ndarray | None:
    """It is added to the integer sums."""
    bias = node.optional(position)
    step = node.input(1).require_constant("scale").ravel() * node.input(4).require_constant("scale").ravel()
    return (bias.require_constant("bias") * step).astype(FLOAT) if bias else None


def _channel_orders(node: Node, are_last: object) -> tuple[list[int], list[int]]:
    """The permutations to ONNX's order and back."""
    rank = node.input().rank
    return ([0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]) if are_last else ([], [])


@defines("QLinearConv")
@defines("QLinearConv", domain="")
def convolution(r: Recipe, node: Node) -> Results:
    """As Conv, with constant scales and bias."""
    window = attributes_of(node, *WINDOW, "channels_last")
    there, back = _channel_orders(node, window.pop("channels_last", 0))
    y = r.op("Conv", r.transposed(_real(r, node, 0), there), _real(r, node, 3, axis=0), _bias(node, 8), **window)
    return _coded(r, node, r.transposed(y, back), 6)


@defines("QLinearMatMul", domain="")
def matrix_product(r: Recipe, node: Node) -> Results:
    """As MatMul, with constant scales. The second factor may have one for each column."""
    return _coded(r, node, r.op("MatMul", _real(r, node, 0), _real(r, node, 3, axis=node.input(3).rank - 1)), 6)


@defines("QGemm")
def general_product(r: Recipe, node: Node) -> Results:
    """As Gemm, with constant scales and bias. The result may be float."""
    given, bias = attributes_of(node, "alpha", "transA", "transB"), _bias(node, 6)
    a, b = _real(r, node, 0), _real(r, node, 3, axis=0 if given.get("transB") else 1)
    y = r.op("Gemm", a, b, np.array([0], np.float32) if bias is None else bias, beta=given.get("alpha", 1.0), **given)
    return _coded(r, node, y, 7) if node.optional(7) else y


@defines("QLinearAdd", "QLinearMul", "QLinearLeakyRelu", "QLinearSigmoid")
def elementwise(r: Recipe, node: Node) -> Results:
    """With constant scales."""
    op_type = node.op_type.removeprefix("QLinear")
    operands = [_real(r, node, position) for position in ((0, 3) if op_type in ("Add", "Mul") else (0,))]
    return _coded(r, node, r.op(op_type, *operands, **attributes_of(node, "alpha")), 3 * len(operands))


@defines("QLinearConcat")
def concatenation(r: Recipe, node: Node) -> Results:
    """With constant scales."""
    parts = [_real(r, node, position) for position in range(2, len(node.inputs), 3)]
    return _coded(r, node, r.op("Concat", *parts, **attributes_of(node, "axis")), 0, like=2)


@defines("QLinearWhere")
def where(r: Recipe, node: Node) -> Results:
    """As Where, with constant scales."""
    return _coded(r, node, r.op("Where", node.input(), _real(r, node, 1), _real(r, node, 4)), 7, like=1)


@defines("QLinearAveragePool", "QLinearGlobalAveragePool")
def average(r: Recipe, node: Node) -> Results:
    """As the float pools, with constant scales. Not both ceil_mode and count_include_pad."""
    window = attributes_of(node, *_POOL, "channels_last")
    # It then counts the overhang of the last window, which AveragePool does not.
    is_disputed = window.get("ceil_mode") and window.get("count_include_pad")
    require(not is_disputed, "it combines ceil_mode and count_include_pad", "state the pads instead")
    there, back = _channel_orders(node, window.pop("channels_last", 0))
    y = r.op(node.op_type.removeprefix("QLinear"), r.transposed(_real(r, node, 0), there), **window)
    return _coded(r, node, r.transposed(y, back), 3)


@defines("NhwcMaxPool")
def maximum(r: Recipe, node: Node) -> Results:
    """As MaxPool."""
    x, (there, back) = node.input(), _channel_orders(node, True)
    form = format_of(x) or Format.of(_ONE, None, x.dtype)
    y = r.op("MaxPool", r.transposed(form.dequantized(r, x), there), **attributes_of(node, *_POOL))
    return form.quantized(r, r.transposed(y, back))


@defines("QLinearSoftmax")
def softmax(r: Recipe, node: Node) -> Results:
    """With constant scales."""
    given, rank = attributes_of(node, "axis", "opset"), node.input().rank
    axis = given.get("axis", -1) % max(rank, 1)
    require(axis == rank - 1 or (given.get("opset", 1) < 13) == (r.opset < 13), "its opset is not the model's")
    form = _format(node, 3, node.input().dtype)
    levels = np.floor(_ONE / form.scale)  # the kernel multiplies by this whole number
    return form.quantized(r, r.times(r.op("Softmax", _real(r, node, 0), axis=axis), levels * form.scale))


@defines("DynamicQuantizeLinear", domain="")
def dynamic_quantization(r: Recipe, node: Node) -> Results:
    """Where its codes only enter products, whose sums its scale turns into floats again."""
    require(all(value.is_hidden for value in node.writes), "its codes or its scale are used outside a scaled product")
    return [node.input(), _ONE, np.float32(0)]


@defines("ConvInteger", "MatMulInteger", domain="")
def integer_sums(r: Recipe, node: Node) -> Results:
    """As Conv and MatMul, where the sums are only cast to float. Zero points are constant or dynamic."""
    require(node.output().is_hidden, "its sums are needed as integers, which are never quantized")
    window = attributes_of(node, *WINDOW)
    return _sums(r, node, node.op_type.removesuffix("Integer"), node.optional(2), node.optional(3), _ONE, **window)


@defines("MatMulIntegerToFloat")
def scaled_sums(r: Recipe, node: Node) -> Results:
    """As MatMul. Scales and zero points are constant or dynamic."""
    first, second = (node.input(position).require_constant("scale") for position in (2, 3))
    return r.plus(_sums(r, node, "MatMul", node.optional(4), node.optional(5), first * second), node.optional(6))


def _sums(
    r: Recipe, node: Node, op_type: str, a_zero: Value | None, b_zero: Value | None, gain: np.ndarray, **window: Any
) -> Term:
    a, b = node.input(), node.input(1)
    left, left_step = _centred(r, a, a_zero)
    axis = 0 if op_type == "Conv" else b.rank - 1
    if b.constant is None:
        right, right_step = _centred(r, b, b_zero)
    else:
        right, right_step = _weights(r, a, b.constant, Format.of(_ONE, b_zero, b.dtype), axis), _ONE
    return r.times(r.op(op_type, left, right, **window), gain / (left_step * right_step))


def _centred(r: Recipe, codes: Value, zero: Value | None) -> tuple[Term, np.ndarray]:
    """The codes less their zero point, times a scale, and that scale. Dynamic codes are floats here."""
    if codes.dtype == FLOAT:
        return codes, _ONE
    form, own = Format.of(_ONE, zero, codes.dtype), format_of(codes)
    require(form.zero.size == 1, f"'{codes.name}' has more than one zero point")
    form = own if own and own.zero == form.zero else form
    return form.dequantized(r, codes), form.scale


def _weights(r: Recipe, data: Value, codes: np.ndarray, form: Format, axis: int) -> Term:
    """Beside calibrated data they are quantized anew, since kept codes would allow that data only one scale."""
    return form.floats(codes, axis) if data.dtype == FLOAT else form.dequantized(r, codes, axis)


def _floats(node: Node, position: int, scale: int, zero: int) -> np.ndarray:
    codes = node.input(position)
    return Format.of(node.input(scale), node.optional(zero), codes.dtype).floats(
        codes.require_constant("weight tensor")
    )


@defines("DynamicQuantizeMatMul")
def dynamic_product(r: Recipe, node: Node) -> Results:
    """As MatMul, with constant weights."""
    return r.plus(r.op("MatMul", node.input(), _floats(node, 1, 2, 3)), node.optional(4))


@defines("DynamicQuantizeLSTM")
def dynamic_recurrence(r: Recipe, node: Node) -> Results:
    """As LSTM."""

    def matrices(position: int, scale: int) -> np.ndarray:
        codes = node.input(position).require_constant("weight tensor")
        scales, zeros = (node.input(p).require_constant("scale").reshape(len(codes), 1, -1) for p in (scale, scale + 1))
        return ((codes.astype(FLOAT) - zeros.astype(FLOAT)) * scales).swapaxes(1, 2)

    inputs = [node.input(), matrices(1, 8), matrices(2, 10), *node.inputs[3:8]]
    return [*r.op_with_outputs("LSTM", len(node.outputs), *inputs, **node.attributes)]


@defines("QAttention")
def attention(r: Recipe, node: Node) -> Results:
    """As com.microsoft.Attention. The input's scale is constant or dynamic."""
    require(not node.optional(8), "it has a cache of keys and values")
    x, codes = node.input(), node.input(1).require_constant("weight tensor")
    real, step = _centred(r, x, node.optional(6))
    scales = node.input(4).require_constant("scale") * node.input(3).require_constant("scale") / step
    form, cuts = Format.of(scales, node.optional(7), codes.dtype), np.cumsum(projection_widths(node)[:2])
    pieces = (np.split(np.broadcast_to(array, codes.shape[1]), cuts) for array in form)
    weights = [
        _weights(r, x, part, Format(*own), 1) for part, *own in zip(np.split(codes, cuts, 1), *pieces, strict=True)
    ]
    return projected_attention(r, node, real, weights, node.optional(5), None)


@defines("QEmbedLayerNormalization")
def embedding(r: Recipe, node: Node) -> Results:
    """With constant tables."""
    weights = [_floats(node, p, p + 6, p + 11) if node.optional(p) else None for p in range(2, 7)]
    return embedded(r, node, weights, None)


@defines("MatMulNBits")
def block_product(r: Recipe, node: Node) -> Results:
    """Constant weights of 2, 4 or 8 bits, with any blocks and zero points."""
    given = attributes_of(node, "K", "N", "bits", "block_size", "accuracy_level")
    depth, width, block, bits = given.get("K", 0), given.get("N", 0), given.get("block_size", 0), given.get("bits", 4)
    require(bits in (2, 4, 8) and min(depth, width, block) > 0, f"its weights have {bits} bits, or no size")

    def rows(position: int, role: str) -> np.ndarray:
        array = node.input(position).require_constant(role).reshape(width, -1)
        if array.dtype != np.uint8:
            return array
        return (array[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)).reshape(width, -1)

    blocks = node.input(4).require_constant("list of blocks")[:depth] if node.optional(4) else np.arange(depth) // block
    zeros = rows(3, "zero point")[:, blocks] if node.optional(3) else 2 ** (bits - 1)
    weights = (rows(1, "weight tensor")[:, :depth].astype(FLOAT) - zeros) * rows(2, "scale")[:, blocks]
    return r.plus(r.op("MatMul", node.input(), weights.T), node.optional(5))
