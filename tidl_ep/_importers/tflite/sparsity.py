"""Expands TFLite's sparse tensors: levels that are dense or compressed rows, the last of which may be blocks."""

import math
from functools import cache
from typing import Any

import numpy as np
import tflite


@cache
def member_names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


def densified(values: np.ndarray, shape: tuple[int, ...], sparsity: Any) -> np.ndarray:
    """Raises ValueError or IndexError if the description does not hold together."""
    levels, rank, size = sparsity.DimMetadataLength(), len(shape), math.prod(shape)
    if not 0 < rank <= levels <= 2 * rank or sorted(sparsity.TraversalOrderAsNumpy()) != list(range(levels)):
        raise ValueError("the levels do not fit the tensor")
    coordinates = np.zeros((0, 1), np.int64)  # a row for each level so far, and a column for each stored entry
    for level in map(sparsity.DimMetadata, range(levels)):
        entries = coordinates.shape[1]
        if level.Format() == tflite.DimensionType.DENSE:
            if not 0 < entries * level.DenseSize() <= size:
                raise ValueError("a level is larger than the tensor")
            counts, indices = level.DenseSize(), np.tile(np.arange(level.DenseSize()), entries)
        else:
            counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
            indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
            if counts.sum() != indices.size or indices.size > size:
                raise ValueError("the rows do not add up")
        coordinates = np.vstack([np.repeat(coordinates, counts, axis=1), indices])

    order = sparsity.TraversalOrderAsNumpy()
    position = coordinates[np.argsort(order[:rank])]
    for level in range(rank, levels):
        axis = sparsity.BlockMapAsNumpy()[order[level] - rank]
        position[axis] = position[axis] * sparsity.DimMetadata(level).DenseSize() + coordinates[level]
    dense = np.zeros(size, values.dtype)
    dense[np.ravel_multi_index(tuple(position), shape)] = values[: position.shape[1]]
    return dense.reshape(shape)


def _indices(kind: int, table: Any) -> np.ndarray:
    if not kind or table is None:
        raise ValueError("a compressed level has no indices")
    vector = getattr(tflite, member_names(tflite.SparseIndexVector)[kind])()
    vector.Init(table.Bytes, table.Pos)
    return np.atleast_1d(vector.ValuesAsNumpy()).astype(np.int64)
