"""The pictures of a compilation: where each ONNX node runs, and a subgraph's layers."""

from collections.abc import Sequence

from ..._drawing.svg import GREY, WHITE, Box, colour, draw
from ..graph.ir import Graph, Layer, Tensor
from .metadata import data_ids
from .record import NodePlace

_FILLS = {"uint8": colour(0), "int16": colour(2)}


def placement_picture(nodes: Sequence[NodePlace]) -> str:
    """A colour for each subgraph, and grey for the CPU provider. Box n is node n."""
    writers: dict[str, int] = {}
    boxes = []
    for index, node in enumerate(nodes):
        place = (
            [f"CPU: {node.reason}", f"Remedy: {node.remedy}"]
            if node.subgraph is None
            else [f"subgraph {node.subgraph}"]
        )
        details = [f"{node.name} ({node.op_type})", *place, f"Writes: {', '.join(node.outputs)}"]
        fill = GREY if node.subgraph is None else colour(node.subgraph)
        boxes.append(Box(node.op_type, node.name, fill, details, [writers[n] for n in node.inputs if n in writers]))
        writers.update(dict.fromkeys(filter(None, node.outputs), index))
    return draw(boxes)


def network_picture(graph: Graph) -> str:
    """Tensors are labelled with the ids that name their traces. 8-bit outputs are blue, and 16-bit ones yellow."""
    ids = data_ids(graph)

    def describe(tensor: Tensor) -> str:
        sizes = "x".join("?" if size is None else str(size) for size in tensor.shape)
        return f"data {ids[tensor]}: {tensor.name} ({stored_type(tensor)} {sizes})"

    boxes = [Box(f"{ids[tensor]} input", tensor.name, WHITE, [describe(tensor)]) for tensor in graph.inputs]
    writers = {tensor: index for index, tensor in enumerate(graph.inputs)}
    for layer in graph.layers:
        output = layer.outputs[0]
        details = [f"{layer.kind}: {', '.join(layer.nodes)}", *map(describe, layer.outputs)]
        sources = [writers[tensor] for tensor in layer.reads if tensor in writers]
        writers.update(dict.fromkeys(layer.outputs, len(boxes)))
        boxes.append(Box(f"{ids[output]} {layer.kind}", output.name, _fill(layer), details, sources))
    return draw(boxes)


def stored_type(tensor: Tensor) -> str:
    return str(tensor.quantization.dtype if tensor.quantization else tensor.dtype)


def _fill(layer: Layer) -> str:
    return _FILLS.get(stored_type(layer.outputs[0]), WHITE)
