"""What a compilation records about itself for the tools. Inference reads none of it."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from .ir import Graph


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


def onnx_names_of(graph: Graph) -> str:
    """The metadata of a network file: how its layers and tensors relate to the ONNX model."""
    layers = [
        {
            "nodes": layer.nodes,
            "hidden": layer.onnx_names,
            "outputs": [{"name": tensor.onnx_name, "layout": tensor.layout} for tensor in layer.outputs],
        }
        for layer in graph.layers
    ]
    return json.dumps({"layers": layers}, separators=(",", ":"))


def restore_onnx_names(graph: Graph, metadata: str) -> None:
    for layer, names in zip(graph.layers, json.loads(metadata)["layers"], strict=True):
        layer.nodes, layer.onnx_names = names["nodes"], names["hidden"]
        for tensor, origin in zip(layer.outputs, names["outputs"], strict=True):
            tensor.onnx_name = origin["name"]
            tensor.layout = None if origin["layout"] is None else tuple(origin["layout"])
