"""What a compilation records about itself for the tools and for traces."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from .. import _key_values as key_values
from .ir import Graph, Tensor

FLOOR_DB = 20.0
EXACT_DB = 200.0  # stands for no error at all, which JSON could not spell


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
class Figure:
    """How close an output of the model or of a subgraph is to float."""

    output: str
    part: str | None  # one of the tensors that were concatenated into it, or None for the whole
    db: float
    agreement: float | None  # for labels and masks; `db` is then derived from it
    final: bool  # False for a subgraph's output whose effect on the model's outputs is measured too

    def wanted(self, target_db: float) -> float:
        return target_db if self.final else min(target_db, FLOOR_DB)


@dataclass(frozen=True)
class Accuracy:
    target_db: float  # 0 for none
    held_out: int  # frames that set neither ranges nor rounding
    time_factor: float  # the modelled time, relative to that of the choice without a target
    figures: list[Figure]
    float_score: float | None = None
    score: float | None = None

    @property
    def outputs(self) -> list[Figure]:
        """Whole outputs that differ from float."""
        return [figure for figure in self.figures if not figure.part and (figure.db < EXACT_DB or figure.agreement)]

    def worst_part(self, whole: Figure) -> Figure | None:
        parts = (figure for figure in self.figures if figure.part and figure.output == whole.output)
        return min(parts, key=lambda figure: figure.db, default=None)


@dataclass(frozen=True)
class Record:
    version: str
    onnxruntime_version: str
    options: dict[str, str]  # as given, without those that say where files go
    frames: int
    nodes: list[NodePlace]
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output that differs from float
    accuracy: Accuracy | None = None  # artifacts of the first release have none

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if accuracy := fields.get("accuracy"):
            fields["accuracy"] = Accuracy(**{**accuracy, "figures": [Figure(**entry) for entry in accuracy["figures"]]})
        return cls(**{**fields, "nodes": [NodePlace(**node) for node in fields["nodes"]]})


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
    entries["prescribed"] = [number for tensor, number in ids.items() if tensor.pinned]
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
