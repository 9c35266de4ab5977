"""What a compilation records about itself for the tools and for traces."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from . import key_values
from .ir import Graph, Tensor


@dataclass(frozen=True)
class NodePlace:
    """A node of the graph that ONNX Runtime showed the provider, which is after its basic optimisations."""

    name: str
    op_type: str
    inputs: list[str]  # without constants
    outputs: list[str]
    subgraph: int | None  # None is the CPU provider
    reason: str = ""
    remedy: str = ""
    multiply_accumulates: int = 0  # a size that is settled at run time counts as 1


@dataclass(frozen=True)
class Record:
    version: str
    onnxruntime_version: str
    options: dict[str, str]  # as given, without those that say where files go
    frames: int
    nodes: list[NodePlace]
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output of a subgraph that differs from float

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**{**fields, "nodes": [NodePlace(**node) for node in fields["nodes"]]})


def data_ids(graph: Graph) -> dict[Tensor, int]:
    """The numbers in layer_info.txt and in the names of traces: first the inputs, then each layer's outputs."""
    written = [tensor for layer in graph.layers for tensor in layer.outputs]
    return {tensor: number for number, tensor in enumerate(graph.inputs + written)}


def onnx_names_of(graph: Graph) -> str:
    """The metadata of a network file: how its tensors and layers, both by data id, relate to the ONNX model."""
    ids = data_ids(graph)
    entries: dict[str, object] = {}
    for tensor, number in ids.items():
        entries |= {f"{number}:name": tensor.onnx_name, f"{number}:layout": tensor.layout}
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
