"""Decides which attention layers multiply in 16-bit integers."""

import numpy as np

from ...calibrate.statistics import Statistics
from ...graph.ir import Layer

LEAST_NOISE = 1e-5  # of a network that hides theirs
FEWEST_QUERIES = 96  # fewer do not repay the rounding of all keys and values
LONGEST_PRODUCT = 200  # of a usual query's length and a key's, of which a score's error is about 1e-5


def suits_integers(layer: Layer, statistics: Statistics, network_noise: float) -> bool:
    if layer.kind != "attention" or network_noise < LEAST_NOISE:
        return False
    query, key, _ = summaries = [statistics[tensor] for tensor in layer.inputs[:3]]
    if not all(summary.finite and summary.size for summary in summaries):
        return False
    queries, head_size = _as_matrices(layer, query.shape)[-2:]
    product = head_size * np.sqrt(query.mean_square.mean() * key.mean_square.mean()) * abs(layer.attributes["scale"])
    return bool(queries >= FEWEST_QUERIES and product <= LONGEST_PRODUCT)


def _as_matrices(layer: Layer, shape: tuple[int, ...]) -> list[int]:
    if size := layer.attributes.get("query_split"):
        shape = (*shape[:-1], shape[-1] // size, size)
    return [shape[axis] for axis in layer.attributes.get("query_order", range(len(shape)))]
