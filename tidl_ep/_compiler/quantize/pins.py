"""Keeps the formats that a quantized model prescribes, and passes them on through layers that only move data."""

import numpy as np

from ..ir import Graph, Layer, Quantization, Tensor
from .channels import Routes
from .editing import conversion, moved_inputs, moves_data, reals, rewire, trait, twin_of
from .formats import compact_format, same_format


def settle_pins(graph: Graph, routes: Routes) -> None:
    """Afterwards every pinned tensor is inside the graph, and its producer can write its format."""
    layers: list[Layer] = []
    entered: dict[Tensor, Tensor] = {}
    for tensor in graph.inputs:
        if tensor.pinned:
            entered[tensor] = twin_of(tensor, "pinned")
            entered[tensor].pinned, tensor.pinned = tensor.pinned, None
            layers.append(conversion(tensor, entered[tensor]))
    for (source, target), pairs in list(routes.items()):
        if source in entered:
            routes[entered[source], target] = pairs
    for layer in graph.layers:
        rewire(layer, entered)
        layers.append(layer)
        for tensor in reals(layer.outputs):
            passed = _passed_on(layer, tensor, routes) if moves_data(layer) else None
            if tensor.pinned is None:
                tensor.pinned = None if tensor in graph.outputs or tensor.exact else passed
                continue
            writable = trait(layer) in ("any", "copies_or_converts") or (passed and same_format(passed, tensor.pinned))
            if not writable:
                plain = twin_of(tensor, "unpinned")
                plain.pinned = passed
                layer.outputs[layer.outputs.index(tensor)] = plain
                layers.append(conversion(plain, tensor))
            if tensor in graph.outputs:
                rounded = twin_of(tensor, "pinned")
                rounded.pinned, tensor.pinned = tensor.pinned, None
                writer = layer if writable else layers[-1]
                writer.outputs[writer.outputs.index(tensor)] = rounded
                layers.append(conversion(rounded, tensor))
    graph.layers = layers


def _passed_on(layer: Layer, target: Tensor, routes: Routes) -> Quantization | None:
    """The format in which the layer's output is an exact copy of its pinned inputs, if there is one."""
    sources = moved_inputs(layer)
    pins = [source.pinned for source in sources if source.pinned]
    if not pins or len(pins) < len(sources) or any(pin.dtype != pins[0].dtype for pin in pins):
        return None
    if all(len(pin.scales) == 1 and same_format(pin, pins[0]) for pin in pins):
        return pins[0]
    arrivals = []
    for source, pin in zip(sources, pins, strict=True):
        pairs = routes.get((source, target))
        if pairs is None:
            return None
        origins = pairs[0] % len(pin.scales)
        arrivals.append(np.array([pairs[1], pin.scales[origins], pin.zero_points[origins]]))
    channels, scales, zero_points = np.unique(np.hstack(arrivals), axis=1)
    if not np.array_equal(channels, np.arange(target.channels or 0)):
        return None
    return compact_format(pins[0].dtype, scales, zero_points)
