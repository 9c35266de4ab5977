"""How much work an ONNX node is."""

import math

from .source import Node, Value

HEAVY_OPERATORS = frozenset(
    {"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "Attention", "LSTM", "GRU", "RNN"}
)


def is_heavy(node: Node) -> bool:
    return node.known_type in HEAVY_OPERATORS and not node.is_folded


def multiply_accumulates(node: Node) -> int:
    """Of one run. A size that is settled at run time counts as 1."""
    if not is_heavy(node) or len(node.reads) < 2:
        return 0
    first, second = map(_sizes, node.reads[:2])
    result = _sizes(node.writes[0])
    match node.op_type:
        case "Conv" | "DeformConv":
            return math.prod(result) * math.prod(second[1:])
        case "ConvTranspose":
            return math.prod(first) * math.prod(second[1:])
        case "Gemm":
            return math.prod(first) * result[-1]
        case "MatMul":
            return math.prod(result) * first[-1]
        case "Einsum":
            terms = node.attributes["equation"].replace(" ", "").partition("->")[0].split(",")
            letters: dict[str, int] = {}
            for term, shape in zip(terms, (first, second), strict=False):
                letters.update(zip(reversed(term), reversed(shape), strict=False))
            return math.prod(letters.values())
        case "Attention":
            return (math.prod(first) + math.prod(result)) * math.prod(second[-2:-1])
    return math.prod(first[:2]) * sum(math.prod(_sizes(weights)) for weights in node.reads[1:3])


def _sizes(value: Value) -> list[int]:
    return [1 if size is None else size for size in value.known_shape or (1,)]
