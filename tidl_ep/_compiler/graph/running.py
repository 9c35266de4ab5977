"""Runs a float graph on the engine, whole or one layer at a time, with the roundings that its model prescribes."""

from dataclasses import replace

import numpy as np

from .editing import rewire, twin_of
from .engine import Executable
from .ir import PRESCRIBED_ROUND, Graph, Layer, Step, Tensor, rounded_to
from .queries import variables

Frame = list[np.ndarray]
Values = dict[Tensor, np.ndarray]


class LayerRunner:
    def __init__(self, layer: Layer, as_prescribed: bool = True) -> None:
        self.layer, self.inputs = layer, variables(layer)
        layers = _with_roundings(layer) if as_prescribed else [layer]
        self._executable = Executable(Graph(self.inputs, layer.outputs, layers), any_size=True)

    def __call__(self, values: Values) -> Values:
        results = self._executable.run([values[tensor] for tensor in self.inputs])
        return dict(zip(self.layer.outputs, results, strict=True))


def as_prescribed(graph: Graph, rounds: bool = True) -> Graph:
    """The same tensors, of which those with a prescribed format are clamped to it and, if asked, rounded."""
    entered = {tensor: twin_of(tensor, "entered") for tensor in graph.inputs if tensor.prescribed}
    layers = [_rounding(tensor, twin, tensor) for tensor, twin in entered.items()]
    for layer in map(replace, graph.layers):
        rewire(layer, entered)
        layers += _with_roundings(layer)
    for layer in () if rounds else layers:
        rewire(layer, {}, skipped=PRESCRIBED_ROUND)
    return Graph(graph.inputs, graph.outputs, layers)


def _with_roundings(layer: Layer) -> list[Layer]:
    raw = {tensor: twin_of(tensor, "raw") for tensor in layer.outputs if tensor.prescribed}
    own = replace(layer, outputs=[raw.get(tensor, tensor) for tensor in layer.outputs])
    return [own, *(_rounding(twin, tensor, tensor) for tensor, twin in raw.items())]


def _rounding(source: Tensor, target: Tensor, owner: Tensor) -> Layer:
    function = rounded_to(source, owner.prescribed)
    assert isinstance(function, Step)
    return Layer("elementwise", f"{target.name}/round", [], [target], function=function)


def feed(graph: Graph, frame: Frame) -> Values:
    return dict(zip(graph.inputs, frame, strict=True))
