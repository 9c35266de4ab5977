"""What a compilation records about itself for the tools and for traces."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ..target.accuracy import Accuracy, Figure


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
    owner: str = ""  # the If, Loop or Scan in whose body it lies


@dataclass(frozen=True)
class Record:
    version: str
    onnxruntime_version: str
    options: dict[str, str]  # as given, without those that say where files go
    frames: int
    nodes: list[NodePlace]
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output that differs from float
    accuracy: Accuracy | None = None  # artifacts of the first release have none
    images: dict[str, Any] = field(default_factory=dict)  # the fields of the tools' Preprocessing that were set

    @property
    def subgraphs_in_bodies(self) -> set[int]:
        return {node.subgraph for node in self.nodes if node.owner and node.subgraph is not None}

    def to_json(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if value or name != "images"}
        fields["nodes"] = [{k: v for k, v in node.items() if v or k != "owner"} for node in fields["nodes"]]
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if accuracy := fields.get("accuracy"):
            fields["accuracy"] = Accuracy(**{**accuracy, "figures": [Figure(**entry) for entry in accuracy["figures"]]})
        return cls(**{**fields, "nodes": [NodePlace(**node) for node in fields["nodes"]]})
