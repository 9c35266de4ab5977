"""How much an error in each channel matters beside one in the tensor's other channels.

Variances are carried backwards through the weights as if errors were independent. That is too crude to compare
tensors, which is measured instead, but it sees through any rescaling of channels between two layers.
"""

import numpy as np

from ...calibrate.routes import Routes
from ...calibrate.statistics import Statistics
from ...graph.ir import Graph, Layer, Tensor
from ...graph.queries import moves_data, reals, variables

Importance = dict[Tensor, np.ndarray]

LEAST_ACTIVITY = 0.05  # a channel that slept through calibration may wake


def weigh_channels(graph: Graph, routes: Routes, statistics: Statistics) -> Importance:
    importance = {tensor: np.zeros(summary.channels) for tensor, summary in statistics.items()}

    def add(tensor: Tensor, weights: np.ndarray) -> None:
        importance[tensor] += weights if len(weights) == len(importance[tensor]) else weights.mean()

    def normalise(tensor: Tensor) -> None:
        signal = importance[tensor] @ statistics[tensor].mean_square
        usable = 0 < signal < np.inf
        importance[tensor] = importance[tensor] / signal if usable else np.ones(statistics[tensor].channels)

    for tensor in reals(graph.outputs):
        add(tensor, np.array([1 / (statistics[tensor].mean_square.sum() or 1)]))
    for layer in reversed(graph.layers):
        sources = reals(variables(layer))
        for target in reals(layer.outputs):
            if not moves_data(layer):
                normalise(target)
            for source in sources:
                if layer.has_weights and source is layer.inputs[0]:
                    add(source, _through_conv(layer, filter_importance(layer, importance, statistics)))
                elif (pairs := routes.get((source, target))) is not None:
                    add(source, np.bincount(pairs[0], importance[target][pairs[1]], statistics[source].channels))
                elif len(sources) == 1 and statistics[source].channels == statistics[target].channels:
                    add(source, importance[target] * _gain(statistics[source].variance, statistics[target].variance))
                else:
                    add(source, importance[target])
    for tensor in importance:
        normalise(tensor)
    return importance


def filter_importance(layer: Layer, importance: Importance, statistics: Statistics) -> np.ndarray:
    """The importance of a convolution's sums, which its activation passes on only while it is open."""
    target, filters = layer.outputs[0], len(layer.attributes["weights"])
    weights = importance[target] * np.maximum(statistics[target].active, LEAST_ACTIVITY)
    return weights if len(weights) == filters else np.ones(filters)


def _through_conv(layer: Layer, filters: np.ndarray) -> np.ndarray:
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    energy = np.einsum("ohwc,ohwc->oc", weights, weights, dtype=np.float64) * filters[:, None]
    return energy.reshape(groups, -1, energy.shape[1]).sum(axis=1).ravel()


def _gain(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    typical = after.sum() / before.sum() if before.any() and after.any() else 1.0
    return np.divide(after, before, out=np.full(len(after), typical), where=(before > 0) & (after > 0))
