"""Where each node of a model runs."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .._compiler.record import NodePlace
from .._importers.files import read_onnx
from .._plugin import COMPILATION_PROVIDER
from .sessions import FilePath, Runtime, Session, canonical_options, session_options


@dataclass(frozen=True)
class Placement:
    subgraphs: int
    cpu_nodes: int
    offloaded_share: float | None  # of the multiply-accumulates; None if there are none. An open size counts as 1.
    nodes: list[NodePlace]

    @classmethod
    def of(cls, nodes: Sequence[NodePlace]) -> Self:
        offloaded = [node for node in nodes if node.subgraph is not None]
        part, whole = (sum(node.multiply_accumulates for node in some) for some in (offloaded, nodes))
        subgraphs = len({node.subgraph for node in offloaded})
        return cls(subgraphs, len(nodes) - len(offloaded), part / whole if whole else None, list(nodes))


def check(model: FilePath, *, options: Mapping[str, object] | None = None, runtime: Runtime = Runtime()) -> Placement:
    """What a compilation with these options would offload. It needs no data, and writes nothing."""
    from .._compiler.session import partitions_observed  # commands that only run a model need no compiler

    read_onnx(Path(model), weights=False)  # for its plainer errors
    with tempfile.TemporaryDirectory() as scratch, partitions_observed() as nodes:
        settings = canonical_options(options) | {"artifacts_folder": scratch}
        Session(model, session_options(runtime), COMPILATION_PROVIDER, **settings).settle()
    return Placement.of(nodes)
