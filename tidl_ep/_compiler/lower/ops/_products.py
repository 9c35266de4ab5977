"""Products of two variables, on physical tensors."""

from ...graph.ir import FLOAT, Tensor
from ...graph.layouts import broadcast_shape
from ...read.source import require
from ..builder import Builder
from ._layers import reshape, size_of


def matmul(builder: Builder, a: Tensor, b: Tensor) -> Tensor:
    """NumPy's matmul: leading axes broadcast, and an operand of rank 1 is a vector."""
    require(a.dtype == b.dtype == FLOAT, "it multiplies matrices that are not float32")
    require(a.shape and b.shape, "one of its operands is a scalar")
    left = a if len(a.shape) > 1 else reshape(builder, a, [1, size_of(builder, a, 0)])
    right = b if len(b.shape) > 1 else reshape(builder, b, [size_of(builder, b, 0), 1])
    batch = broadcast_shape([left.shape[:-2], right.shape[:-2]])
    product = builder.layer("matmul", [left, right], (*batch, left.shape[-2], right.shape[-1]))
    if left is a and right is b:
        return product
    kept = [*range(len(batch)), *[len(batch)] * (left is a), *[len(batch) + 1] * (right is b)]
    return reshape(builder, product, [size_of(builder, product, axis) for axis in kept])
