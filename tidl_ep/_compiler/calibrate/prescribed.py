"""Keeps the formats that a quantized model prescribes, and passes them on through layers that only move data."""

import numpy as np

from ..graph.editing import conversion, rewire, twin_of
from ..graph.fixed_point import compact_format, same_format
from ..graph.ir import Graph, Layer, Quantization, Tensor
from ..graph.queries import moved_inputs, moves_data, reals
from ..graph.schema import Formats
from .routes import Routes


def settle_prescribed(graph: Graph, routes: Routes) -> None:
    """Afterwards every prescribed tensor is inside the graph, and its producer can write its format."""
    layers: list[Layer] = []
    entered: dict[Tensor, Tensor] = {}
    for tensor in graph.inputs:
        if tensor.prescribed:
            entered[tensor] = twin_of(tensor, "pinned")
            entered[tensor].prescribed, tensor.prescribed = tensor.prescribed, None
            layers.append(conversion(tensor, entered[tensor]))
    for (source, target), pairs in list(routes.items()):
        if source in entered:
            routes[entered[source], target] = pairs
    for layer in graph.layers:
        rewire(layer, entered)
        layers.append(layer)
        for tensor in reals(layer.outputs):
            passed = _passed_on(layer, tensor, routes) if moves_data(layer) else None
            if tensor.prescribed is None:
                tensor.prescribed = None if tensor in graph.outputs or tensor.exact else passed
                continue
            writable = layer.formats in (Formats.ANY, Formats.COPIES_OR_CONVERTS) or (
                passed and same_format(passed, tensor.prescribed)
            )
            if not writable:
                plain = twin_of(tensor, "unpinned")
                plain.prescribed = passed
                layer.outputs[layer.outputs.index(tensor)] = plain
                layers.append(conversion(plain, tensor))
            if tensor in graph.outputs:
                rounded = twin_of(tensor, "pinned")
                rounded.prescribed, tensor.prescribed = tensor.prescribed, None
                writer = layer if writable else layers[-1]
                writer.outputs[writer.outputs.index(tensor)] = rounded
                layers.append(conversion(rounded, tensor))
    graph.layers = layers


def _passed_on(layer: Layer, target: Tensor, routes: Routes) -> Quantization | None:
    """The format in which the layer's output is an exact copy of its prescribed inputs, if there is one."""
    sources = moved_inputs(layer)
    forms = [source.prescribed for source in sources if source.prescribed]
    if not forms or len(forms) < len(sources) or any(form.dtype != forms[0].dtype for form in forms):
        return None
    if all(len(form.scales) == 1 and same_format(form, forms[0]) for form in forms):
        return forms[0]
    arrivals = []
    for source, form in zip(sources, forms, strict=True):
        pairs = routes.get((source, target))
        if pairs is None:
            return None
        origins = pairs[0] % len(form.scales)
        arrivals.append(np.array([pairs[1], form.scales[origins], form.zero_points[origins]]))
    channels, scales, zero_points = np.unique(np.hstack(arrivals), axis=1)
    if not np.array_equal(channels, np.arange(target.channels or 0)):
        return None
    return compact_format(forms[0].dtype, scales, zero_points)
