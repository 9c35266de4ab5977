"""Disturbs some tensors of a float run, and measures the noise at the outputs."""

from collections.abc import Callable, Mapping

import numpy as np

from ..graph.ir import FLOAT, Graph, Tensor
from ..graph.queries import expiring, moved_inputs, moves_data, picked, reals, variables
from ..graph.running import Frame, LayerRunner, Values, feed
from ..graph.schema import Trait
from .statistics import Statistics

Disturbances = Mapping[Tensor, Callable[[np.ndarray], np.ndarray]]


def output_parts(graph: Graph) -> list[Tensor]:
    """The real tensors that are rearranged or joined into the outputs, or that integer outputs are picked from."""
    parts = set(graph.outputs)
    for layer in reversed(graph.layers):
        parts.update(variables(layer) if layer.has(Trait.FINDS_ROWS) else ())
        parts.difference_update(layer.outputs if layer.kind == "detect" else ())  # it has stand-ins
        if parts.intersection(layer.outputs) and (moves_data(layer) or not reals(layer.outputs)):
            parts.difference_update(layer.outputs)
            parts.update(moved_inputs(layer) or variables(layer))
    return [tensor for layer in graph.layers for tensor in reals(layer.outputs) if tensor in parts]


class Prober:
    def __init__(self, graph: Graph, statistics: Statistics) -> None:
        self._graph, self._runners = graph, [LayerRunner(layer) for layer in graph.layers]
        # A probe keeps the rows that were picked, or a near tie would count for more than any noise.
        self._frozen = {tensor for tensor in picked(graph) if tensor.dtype != FLOAT}
        self._expired = expiring(graph)
        # A part's scale comes from all frames: in any one of them, its scores may all be near zero.
        energies = {part: statistics[part].mean_square.mean() for part in output_parts(graph)}
        self._energies = {part: energy for part, energy in energies.items() if energy and statistics[part].finite}

    def clean(self, frame: Frame) -> Values:
        values = feed(self._graph, frame)
        for runner in self._runners:
            values |= runner(values)
        return values

    def noise(self, clean: Values, disturbances: Disturbances) -> float:
        """Relative to the outputs' energy."""
        changed = {tensor for tensor in self._graph.inputs if tensor in disturbances}
        values, noise = clean | {tensor: disturbances[tensor](clean[tensor]) for tensor in changed}, 0.0
        for runner in self._runners:
            if changed.intersection(runner.inputs) and (moving := set(runner.layer.outputs) - self._frozen):
                values |= {tensor: array for tensor, array in runner(values).items() if tensor in moving}
                changed.update(moving)
            for tensor in runner.layer.outputs:
                if tensor in disturbances:
                    values[tensor] = disturbances[tensor](values[tensor])
                    changed.add(tensor)
                if tensor in changed and tensor in self._energies and values[tensor].shape == clean[tensor].shape:
                    error = values[tensor] - clean[tensor]
                    noise += energy_of(error) / max(error.size, 1) / self._energies[tensor] / len(self._energies)
            for tensor in self._expired[runner.layer]:
                del values[tensor]
        return noise if np.isfinite(noise) else 1.0


def energy_of(values: np.ndarray) -> float:
    return float(np.vdot(values, values))
