"""The text that a network file holds beside its graph."""

from ... import _key_values as key_values
from ..graph.ir import Graph, Tensor


def data_ids(graph: Graph) -> dict[Tensor, int]:
    """The numbers in layer_info.txt and in the names of traces: first the inputs, then each layer's outputs."""
    written = [tensor for layer in graph.layers for tensor in layer.outputs]
    return {tensor: number for number, tensor in enumerate(graph.inputs + written)}


def onnx_names_of(graph: Graph) -> str:
    """The metadata of a network file: how its tensors and layers, both by data id, relate to the ONNX model,
    and what the runtime may expect of them."""
    ids = data_ids(graph)
    entries: dict[str, object] = {}
    for tensor, number in ids.items():
        entries |= {f"{number}:name": tensor.onnx_name, f"{number}:layout": tensor.layout}
        entries[f"{number}:limits"] = tensor.limits and [f"{limit:.9g}" for limit in tensor.limits]
    entries["prescribed"] = [number for tensor, number in ids.items() if tensor.prescribed]
    entries["tolerable_loss"] = graph.tolerable_loss and f"{graph.tolerable_loss:.3g}"
    for layer in graph.layers:
        number = ids[layer.outputs[0]]
        entries |= {f"{number}:nodes": layer.nodes, f"{number}:hidden": layer.onnx_names}
    return key_values.encode({key: value for key, value in entries.items() if value is not None})


def restore_onnx_names(graph: Graph, metadata: str) -> None:
    ids, entries = data_ids(graph), key_values.decode(metadata)
    for tensor, number in ids.items():
        name, layout = entries.get(f"{number}:name"), entries.get(f"{number}:layout")
        tensor.onnx_name = name[0] if name else None
        tensor.layout = None if layout is None else tuple(map(int, layout))
    for layer in graph.layers:
        number = ids[layer.outputs[0]]
        layer.nodes, layer.onnx_names = entries[f"{number}:nodes"], entries[f"{number}:hidden"]
