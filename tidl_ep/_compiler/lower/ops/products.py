"""Gemm, MatMul and Einsum. A product with a constant matrix is a pointwise convolution."""

import math

import numpy as np

from ...graph.ir import Tensor, constant, step
from ...graph.layouts import Layout, onnx_order
from ...read.einsum import parse_equation
from ...read.source import Node, Value, require
from ..builder import Builder
from ._checks import all_hold, checked, same_length, stretches_to
from ._functions import cheapest_layout, read_broadcast, require_float
from ._layers import insert_axes, keep_axes, reshape, size_of
from ._products import matmul
from ._weights import Weights, conv
from .registry import lowers


@lowers("MatMul")
def matrix_product(builder: Builder, node: Node) -> None:
    """Floats of any rank, with broadcasting. Either operand may be constant."""
    a, b = node.input(), node.input(1)
    require_float(a, b)
    if _is_matrix(b) and b.rank <= max(a.rank, 2):
        result, layout = _times_constant(builder, a, a.rank - 1, Weights.of(b).map(lambda m: _matrix(m).T))
    elif _is_matrix(a) and a.rank <= max(b.rank, 2):
        result, layout = _times_constant(builder, b, max(b.rank - 2, 0), Weights.of(a).map(_matrix))
    else:
        result = matmul(builder, builder.read(a), builder.read(b))
        layout = onnx_order(len(result.shape))
    builder.write(node.output(), result, layout)


@lowers("Gemm")
def general_product(builder: Builder, node: Node) -> None:
    """Floats, in every form."""
    a, b, c = node.input(), node.input(1), node.optional(2)
    require_float(*node.reads)
    require(a.rank == b.rank == 2, "its operands are not matrices")
    flip_a, flip_b = node.attributes.get("transA", 0), node.attributes.get("transB", 0)
    alpha, beta = (float(node.attributes.get(key, 1)) for key in ("alpha", "beta"))
    layout: Layout = (0, 1)
    left, right = ((1, 0) if flip else (0, 1) for flip in (flip_a, flip_b))
    require(not c or c.rank <= 2, "its C is not a matrix")
    ends = zip((-1, -2), (b, a), (right[1], left[0]), strict=True)
    fits = all_hold(builder, [stretches_to(builder, c, *end) for end in ends if c and c.rank >= -end[0]])
    if b.constant is not None:
        weights = Weights.of(b).map(lambda matrix: alpha * matrix.transpose(right[::-1])[:, None, None])
        bias = None
        if (
            c
            and c.constant is not None
            and fits == 1
            and c.constant.shape[:-1] in ((), (1,))
            and np.isfinite(c.constant).all()
        ):
            bias, c = beta * c.constant.ravel(), None
        result = conv(builder, builder.read(a, left), weights, bias)
    elif a.constant is not None:
        weights = Weights.of(a).map(lambda matrix: alpha * matrix.transpose(left)[:, None, None])
        result, layout = conv(builder, builder.read(b, right[::-1]), weights), (1, 0)
    else:
        result = matmul(builder, builder.read(a, left), builder.read(b, right))
        result = result if alpha == 1 else builder.elementwise(step("mul", result, alpha))
    result = checked(builder, result, fits, "its C does not broadcast to the product")
    if c and beta:
        addend = read_broadcast(builder, c, layout)
        scaled = step("mul", addend, beta) if addend.constant is None else constant(addend.constant * beta)
        result = builder.elementwise(step("add", result, scaled))
    builder.write(node.output(), result, layout)


@lowers("Einsum")
def einsum(builder: Builder, node: Node) -> None:
    """A transpose of one operand, or a matrix product of two. No diagonals, and no sum over one operand alone."""
    require_float(*node.reads)
    require(len(node.reads) <= 2, "it has more than two operands", "split it into products of two")
    terms, wanted = parse_equation(node)
    require(all(len(set(term)) == len(term) for term in terms), "it takes a diagonal")
    lonely = [letter for letter in "".join(terms) if ("".join(terms) + wanted).count(letter) == 1]
    require(not lonely, "it sums over an axis of one operand alone", "use ReduceSum for that axis")
    if len(terms) == 1:
        layout = cheapest_layout(builder, node.reads)
        result, letters = builder.read(node.input(), layout), [terms[0][axis] for axis in layout]
    else:
        operands = sorted(zip(node.reads, terms, strict=True), key=lambda pair: pair[0].constant is not None)
        result, letters = _contract(builder, *operands[0], *operands[1], wanted)
    builder.write(node.output(), result, tuple(map(wanted.index, letters)))


def _is_matrix(value: Value) -> bool:
    array = value.constant
    return array is not None and array.ndim >= 2 and 0 < array.size == math.prod(array.shape[-2:])


def _matrix(array: np.ndarray) -> np.ndarray:
    return array.reshape(array.shape[-2:])


def _times_constant(builder: Builder, value: Value, summed: int, matrix: Weights) -> tuple[Tensor, Layout]:
    """Replace the summed axis with the rows of the matrix. The other axes stay as they lie."""
    layout = (*(axis for axis in builder.layout_of(value) if axis != summed), summed)
    x, weights = builder.read(value, layout), matrix.map(lambda array: array[:, None, None])
    if value.rank == 1:
        return keep_axes(builder, conv(builder, insert_axes(builder, x, 0), weights), [1]), layout
    return conv(builder, x, weights), layout


def _contract(builder: Builder, a: Value, of_a: str, b: Value, of_b: str, wanted: str) -> tuple[Tensor, list[str]]:
    """The product, and the letters of its axes."""
    batch = [letter for letter in wanted if letter in of_a and letter in of_b]
    rows, columns = ([letter for letter in wanted if letter not in other] for other in (of_b, of_a))
    summed = [letter for letter in of_a if letter not in wanted]
    for lengths in ({a.shape[of_a.index(letter)], b.shape[of_b.index(letter)]} for letter in summed):
        require(len(lengths - {None}) <= 1, "it broadcasts along an axis that it sums")
    left = builder.read(a, tuple(map(of_a.index, batch + rows + summed)))
    if len(summed) > 1:  # The product sees only how many terms there are in all.
        fits = [same_length(builder, a, of_a.index(letter), b, of_b.index(letter)) for letter in summed]
        left = checked(builder, left, all_hold(builder, fits), "its operands differ in the axes that it sums")
    right = builder.read(b, tuple(map(of_b.index, batch + summed + columns)))

    def merged(tensor: Tensor, count: int) -> Tensor:
        axes = range(len(batch), len(tensor.shape))
        sizes = [size_of(builder, tensor, *part) for part in (axes[:count], axes[count:])]
        return reshape(builder, tensor, [0] * len(batch) + sizes, [*range(len(batch)), -1, -1])

    if b.constant is not None and not batch:
        order = list(map(of_b.index, columns + summed))
        width = math.prod(b.constant.shape[axis] for axis in order[: len(columns)])
        weights = Weights.of(b).map(lambda array: array.transpose(order).reshape(width, 1, 1, -1))
        product = conv(builder, merged(left, len(rows)), weights)
    else:
        product = matmul(builder, merged(left, len(rows)), merged(right, len(summed)))
    sizes = [size_of(builder, left, len(batch) + axis) for axis in range(len(rows))]
    sizes += [size_of(builder, right, len(batch) + len(summed) + axis) for axis in range(len(columns))]
    result = reshape(builder, product, [0] * len(batch) + sizes, [*range(len(batch))] + [-1] * len(sizes))
    return result, batch + rows + columns
