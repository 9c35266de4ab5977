"""Questions about layers and graphs."""

from .ir import FLOAT, Graph, Layer, Tensor
from .schema import Formats, Trait


def moves_data(layer: Layer) -> bool:
    return layer.formats in (Formats.COPIES, Formats.COPIES_OR_CONVERTS) and layer.function is None


def reals(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor for tensor in dict.fromkeys(tensors) if tensor.dtype == FLOAT]


def variables(layer: Layer) -> list[Tensor]:
    """The tensors that the layer reads, without constants."""
    return [tensor for tensor in dict.fromkeys(layer.reads) if tensor.constant is None]


def data_inputs(layer: Layer) -> list[Tensor]:
    """Without those that only steer the layer, such as indices and scales."""
    return layer.inputs if layer.has(Trait.JOINS) else layer.inputs[:1]


def moved_inputs(layer: Layer) -> list[Tensor]:
    """The real tensors whose elements a layer moves. A padding of zero is not one: every format holds it."""
    inputs = data_inputs(layer)
    fill = inputs[-1].constant if layer.kind == "pad" else None
    return reals(inputs[:-1] if fill is not None and not fill.any() else inputs)


def picked(graph: Graph) -> set[Tensor]:
    """The rows that layers find, and all that depends on them."""
    tensors: set[Tensor] = set()
    for layer in graph.layers:
        if layer.has(Trait.FINDS_ROWS) or tensors.intersection(layer.reads):
            tensors.update(layer.outputs)
    return tensors


def detections(graph: Graph) -> set[Tensor]:
    """The outputs that a prototxt defines, which are not those of the model's own tail."""
    tensors: set[Tensor] = set()
    for layer in graph.layers:
        if layer.kind == "detect" or tensors.intersection(layer.reads):
            tensors.update(layer.outputs)
    return tensors.intersection(graph.outputs)


def expiring(graph: Graph) -> dict[Layer, list[Tensor]]:
    """For each layer, the tensors that nothing reads after it."""
    last = {tensor: layer for layer in graph.layers for tensor in variables(layer) + layer.outputs}
    expired: dict[Layer, list[Tensor]] = {layer: [] for layer in graph.layers}
    for tensor, layer in last.items():
        expired[layer].append(tensor)
    return expired
