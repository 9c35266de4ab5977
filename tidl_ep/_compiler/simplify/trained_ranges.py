"""Recognises a model whose quantization-aware training left each activation's range in a Clip node."""

import math

from ..graph.ir import Graph, Tensor
from .algebra import clamp_bounds

_ACTIVATIONS = {(0.0, 6.0), (0.0, 1.0)}  # ReLU6 and the hard sigmoid, which say nothing of the values' range


def adopt_trained_ranges(graph: Graph) -> None:
    """Such a model clips every result that passes from one convolution to another, and not only as an activation."""
    ranges: dict[Tensor, tuple[float, float]] = {}
    unclipped: set[Tensor] = set()
    for layer in graph.layers:
        if layer.has_weights and layer.inputs[0] in unclipped:
            return
        clamp = layer.function and clamp_bounds(layer.function)
        if clamp and 0 < clamp[2] - clamp[1] < math.inf:
            ranges[layer.outputs[0]] = min(clamp[1], 0.0), max(clamp[2], 0.0)
        elif layer.has_weights or unclipped.intersection(layer.reads):
            unclipped.update(layer.outputs)
    if len(ranges) > 1 and not _ACTIVATIONS.issuperset(ranges.values()):
        for tensor, bounds in ranges.items():
            tensor.trained_range = bounds
