"""Orders of axes, and shapes."""

from collections.abc import Sequence
from typing import Any

from .ir import Shape

Layout = tuple[int, ...]  # a value's ONNX axes, in the order in which they lie in memory


def onnx_order(rank: int) -> Layout:
    return tuple(range(rank))


def channels_last(rank: int) -> Layout:
    return (0, *range(2, rank), 1)


def permuted(shape: Sequence[Any], order: Sequence[int]) -> tuple[Any, ...]:
    return tuple(shape[axis] for axis in order)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((s for s in sizes if s not in (1, None)), None if None in sizes else 1) for sizes in columns)
