"""Runs a graph on the engine one layer at a time, so that a pass can look at or change what flows between them."""

from hashlib import sha256

import numpy as np

from ..engine import Executable
from ..ir import Graph, Layer, Tensor
from .editing import variables

Frame = list[np.ndarray]
Values = dict[Tensor, np.ndarray]


class LayerRunner:
    def __init__(self, layer: Layer) -> None:
        self.layer, self.inputs = layer, variables(layer)
        self._executable = Executable(Graph(self.inputs, layer.outputs, [layer]))

    def __call__(self, values: Values) -> Values:
        results = self._executable.run([values[tensor] for tensor in self.inputs])
        return dict(zip(self.layer.outputs, results, strict=True))


def feed(graph: Graph, frame: Frame) -> Values:
    return dict(zip(graph.inputs, frame, strict=True))


def expiring(graph: Graph) -> dict[Layer, list[Tensor]]:
    """For each layer, the tensors that nothing reads after it."""
    last = {tensor: layer for layer in graph.layers for tensor in variables(layer) + layer.outputs}
    expired: dict[Layer, list[Tensor]] = {layer: [] for layer in graph.layers}
    for tensor, layer in last.items():
        expired[layer].append(tensor)
    return expired


def distinct(frames: list[Frame]) -> list[Frame]:
    """A repeated frame would vouch for itself when it is left out."""

    def fingerprint(frame: Frame) -> tuple[object, ...]:
        return tuple((array.shape, sha256(np.ascontiguousarray(array).data).digest()) for array in frame)

    return list({fingerprint(frame): frame for frame in frames}.values())


def spread(frames: list[Frame], count: int) -> list[Frame]:
    """At most that many frames, evenly spaced."""
    count = min(count, len(frames))
    return [frames[index * len(frames) // count] for index in range(count)]
