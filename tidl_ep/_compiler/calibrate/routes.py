"""Finds where layers that only move data send each channel, by running them on channel numbers."""

import numpy as np

from ..graph.ir import Graph, Layer, Tensor
from ..graph.queries import expiring, moved_inputs, moves_data, reals, variables
from ..graph.running import Frame, LayerRunner, Values, feed
from ..graph.schema import Trait

# For an input and an output of a layer: pairs of channel numbers, as two rows. None if any channel may go anywhere.
Routes = dict[tuple[Tensor, Tensor], np.ndarray | None]

LARGEST_EXACT_FLOAT = 2**24


def trace_routes(graph: Graph, frame: Frame) -> Routes:
    routes: Routes = {}
    values, expired = feed(graph, frame), expiring(graph)
    for layer in graph.layers:
        runner = LayerRunner(layer, as_prescribed=False)
        if moves_data(layer) and reals(layer.outputs):
            routes |= _trace(runner, values)
        values |= runner(values)
        for tensor in expired[layer]:
            del values[tensor]
    return routes


def _trace(runner: LayerRunner, values: Values) -> Routes:
    layer = runner.layer
    sources, targets = moved_inputs(layer), reals(layer.outputs)
    unknown: Routes = {(source, target): None for source in sources for target in targets}
    if not _has_fixed_routes(layer, values):
        return unknown
    starts = np.cumsum([1] + [source.channels or 0 for source in sources])  # 0 is padding
    if starts[-1] > LARGEST_EXACT_FLOAT:
        return unknown

    def run(sign: int) -> Values:
        numbered = {
            source: np.tile(sign * np.arange(start, end, dtype=np.float32), (*values[source].shape[:-1], 1))
            for source, start, end in zip(sources, starts, starts[1:], strict=False)
        }
        return runner(values | numbered)

    rising, falling = run(1), run(-1)
    routes: Routes = {}
    for target in targets:
        # A layer that picks among channels by their values, as a maximum does, answers the two runs differently.
        if not rising[target].size or not np.array_equal(rising[target], -falling[target]):
            return unknown
        numbers, channels = _distinct_pairs(rising[target].reshape(-1, target.channels or 1))
        for source, start, end in zip(sources, starts, starts[1:], strict=False):
            own = (start <= numbers) & (numbers < end)
            routes[source, target] = np.array([numbers[own] - start, channels[own]])
    return routes


def _has_fixed_routes(layer: Layer, values: Values) -> bool:
    sources = moved_inputs(layer)
    steered = any(tensor not in sources for tensor in variables(layer)) and not layer.has(Trait.SIZED_BY_INPUT)
    shaped = all(tensor.shape and tensor.channels for tensor in sources + reals(layer.outputs))
    return shaped and not steered and all(source in values and values[source].size for source in sources)


def _distinct_pairs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    changed = np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]
    width = rows.shape[1]
    return np.divmod(np.unique(rows[changed].astype(np.int64) * width + np.arange(width)), width)
