"""How much work an ONNX node is, whether the engine can run it or not."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..read.einsum import letter_sizes, parse_equation
from ..read.source import Node, UnsupportedError, Value

# Those of the engine's operators that are worth a subgraph.
HEAVY_OPERATORS = frozenset(
    {"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "Attention", "LSTM", "GRU", "RNN"}
)

_RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
# ONNX Runtime's operators whose large constants are tables or operands of element-wise work.
_LIGHT_OPERATORS = {
    *("EmbedLayerNormalization", "QEmbedLayerNormalization", "GatherBlockQuantized", "GatherND", "RotaryEmbedding"),
    *("QuantizeLinear", "DequantizeLinear", "QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearWhere"),
    *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "GridSample", "MaxpoolWithMask", "Pad"),
}
_FEWEST_WEIGHTS = 64  # a smaller constant of an unknown operator is more likely a setting
_MOST_ITERATIONS = 1 << 20  # a larger trip count stands for "until the condition fails"


def is_heavy(node: Node) -> bool:
    if node.is_detector:  # no other provider has it
        return True
    return any(part.known_type in HEAVY_OPERATORS and not part.is_folded for part in node.plain)


def multiply_accumulates(node: Node) -> int:
    """Of one run. A size that is settled at run time counts as 1, and so does an unknown number of iterations."""
    if node.is_folded or node.is_detector:
        return 0
    if node.bodies:
        return iterations(node) * max(sum(map(multiply_accumulates, body.nodes)) for body in node.bodies)
    if node.domain in _RUNTIME_DOMAINS:
        if count := _COUNTS.get(node.op_type):
            try:
                return count(node)
            except UnsupportedError:  # it lacks an input, or a rank is unknown
                return _guess(node)
        if not node.domain or node.op_type in _LIGHT_OPERATORS:
            return 0
    return _guess(node)


def _sizes(value: Value) -> list[int]:
    return [1 if size is None else size for size in value.known_shape or (1,)]


def _count(value: Value) -> int:
    return math.prod(_sizes(value))


def _second_factor(node: Node) -> Value:
    """A quantized first factor is followed by its scale and zero point."""
    return node.input(3 if node.op_type.startswith(("QLinear", "QGemm")) else 1)


def _convolution(node: Node) -> int:
    weights = _second_factor(node)
    return max(_count(node.output()), _sizes(weights)[0]) * math.prod(_sizes(weights)[1:])


def _transposed_convolution(node: Node) -> int:
    weights = _second_factor(node)
    return max(_count(node.input()), _sizes(weights)[0]) * math.prod(_sizes(weights)[1:])


def _product(node: Node) -> int:
    """The summed size is read from both factors, since either may leave it open. The second is used at least once."""
    first, second = _sizes(node.input()), _sizes(_second_factor(node))
    rows = first[-2:][0 if node.attributes.get("transA") else -1]
    columns = second[-2:][-1 if node.attributes.get("transB") else 0]
    return max(_count(node.output()) * max(rows, columns), math.prod(second))


def _packed_product(node: Node) -> int:
    return math.prod(_sizes(node.input())[:-1]) * int(node.attributes.get("K", 1) * node.attributes.get("N", 1))


def _einsum(node: Node) -> int:
    sizes = letter_sizes(node, parse_equation(node)[0]).values()
    return math.prod(1 if size is None else size for size in sizes) if len(node.reads) > 1 else 0


def _attention(node: Node) -> int:
    query, key = node.input(), node.optional(1) or node.input()
    keys = _sizes(key)[1:2] if node.domain and len(_sizes(key)) != 4 else _sizes(key)[-2:-1]
    return (_count(query) + _count(node.output())) * math.prod(keys)


def _projecting_attention(node: Node) -> int:
    """Its second input is the weights that give the queries, keys and values."""
    tokens = _sizes(node.input())[:-1]
    return math.prod(tokens) * _count(node.input(1)) + 2 * _count(node.output()) * math.prod(tokens[1:])


def _recurrence(node: Node) -> int:
    return math.prod(_sizes(node.input())[:2]) * (_count(node.input(1)) + _count(node.input(2)))


def iterations(node: Node) -> int:
    if node.known_type == "Loop" and (trips := node.optional(0)) and trips.constant is not None:
        return next((int(count) for count in trips.constant.flat if 0 <= count <= _MOST_ITERATIONS), 1)
    if node.known_type == "Scan" and (scanned := node.optional(len(node.inputs) - 1)):
        sizes, axis = _sizes(scanned), (node.attributes.get("scan_input_axes") or [0])[-1]
        return math.prod(sizes[:2]) if node.opset < 9 else sizes[axis % len(sizes)]
    return 1


def _guess(node: Node) -> int:
    """Each weight is taken to be used once at each position of the result, as in a convolution or a product."""
    tensors = [value for value in (*node.writes, *node.reads) if value.constant is None and value.known_shape]
    sizes, work = _sizes(tensors[0]) if tensors else [1], 0
    for shape in _weight_shapes(node):
        if math.prod(shape) >= _FEWEST_WEIGHTS:
            usual = sizes[1] if len(sizes) > 3 else sizes[-1]
            channels = next((size for size in (usual, *sizes[1:]) if size > 1 and size in shape), usual)
            work += math.prod(shape) * (math.prod(sizes) // max(channels, 1))
    return work


def _weight_shapes(node: Node) -> Iterator[tuple[int, ...]]:
    """A vector with a size that the data has too is a bias or a scale. A longer one may be packed weights."""
    data_sizes = {size for value in node.reads + node.writes if value.constant is None for size in _sizes(value)}
    arrays = [value.constant for value in node.reads] + list(node.attributes.values())
    for array in arrays:
        is_numbers = isinstance(array, list) and array and isinstance(array[0], float)
        if is_numbers or (isinstance(array, np.ndarray) and array.dtype != object):
            shape = np.shape(array)
            if len(shape) > 1 or (shape and shape[0] not in data_sizes):
                yield shape


_COUNTS: dict[str, Callable[[Node], int]] = {
    **dict.fromkeys(("Conv", "DeformConv", "ConvInteger", "QLinearConv"), _convolution),
    **dict.fromkeys(("FusedConv", "NhwcConv", "NhwcFusedConv"), _convolution),
    **dict.fromkeys(("ConvTranspose", "QLinearConvTranspose", "ConvTransposeWithDynamicPads"), _transposed_convolution),
    **dict.fromkeys(("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "TransposeMatMul", "GemmFloat8"), _product),
    **dict.fromkeys(("QLinearMatMul", "QGemm", "MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat"), _product),
    **dict.fromkeys(("DynamicQuantizeMatMul", "FusedMatMulActivation", "GemmFastGelu"), _product),
    **dict.fromkeys(("MatMulNBits", "MatMulBnb4"), _packed_product),
    **dict.fromkeys(("MultiHeadAttention", "GroupQueryAttention"), _attention),
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM", "AttnLSTM"), _recurrence),
    "Attention": lambda node: _projecting_attention(node) if node.domain else _attention(node),
    "QAttention": _projecting_attention,
    "Einsum": _einsum,
}
