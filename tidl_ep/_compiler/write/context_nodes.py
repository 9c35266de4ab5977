"""Read an EPContext model for the tools. The execution provider writes it, in csrc/provider/context_model.cc."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ... import _engine
from ..._plugin import EXECUTION_PROVIDER
from ..graph import engine
from ..graph.ir import Graph
from .artifacts import Artifacts
from .metadata import restore_onnx_names
from .record import NodePlace, Record


@dataclass(frozen=True)
class ContextNode:
    node: onnx.NodeProto
    attributes: dict[str, Any]

    def text(self, name: str) -> str:
        value = self.attributes.get(name)
        return value.decode(errors="replace") if isinstance(value, bytes) else ""

    @property
    def file(self) -> str | None:
        """Where its network is, relative to the model, unless it is embedded."""
        return None if self.attributes.get("embed_mode") else self.text("ep_cache_context")

    def network(self, model: Path) -> bytes:
        if self.file is None:
            content = self.attributes.get("ep_cache_context")
            return content if isinstance(content, bytes) else b""
        name = PurePosixPath(self.file)
        if name.is_absolute() or ".." in name.parts or not (model.parent / name).is_file():
            raise _engine.Error(f"{model} needs the file '{name}' beside it")
        return (model.parent / name).read_bytes()


def context_nodes(path: Path) -> list[ContextNode]:
    """In the order of their subgraphs. Any other file has none."""
    try:
        content = path.read_bytes() if path.is_file() else b""
        nodes = onnx.load_model_from_string(content).graph.node if b"EPContext" in content else ()
        found = [
            ContextNode(node, {entry.name: entry.s if entry.HasField("s") else entry.i for entry in node.attribute})
            for node in nodes
            if node.op_type == "EPContext"
        ]
    except (OSError, DecodeError):
        return []
    ours = [node for node in found if node.text("source") == EXECUTION_PROVIDER]
    return sorted(ours, key=lambda node: [int(n) for n in re.findall(r"[0-9]{1,9}$", node.text("partition_name"))])


def read_context_model(path: Path) -> Artifacts:
    if not (nodes := context_nodes(path)):
        raise _engine.Error(f"{path} is neither an artifacts folder nor a model that `compile --one-file` wrote")
    try:
        graphs = [_graph_of(node, path) for node in nodes]
        record = Record.from_json(text) if (text := nodes[0].text("tidl_ep_record")) else None
        if record and not record.subgraphs_in_bodies:  # those are not in this file
            return Artifacts(record, graphs)
    except (_engine.Error, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _engine.Error(f"{path} is damaged, or lacks a file: {error}") from error
    return Artifacts(Record(nodes[0].text("ep_sdk_version"), "", {}, 0, _places(path, nodes), {}), graphs)


def _graph_of(context: ContextNode, path: Path) -> Graph:
    graph, metadata = engine.deserialize(context.network(path))
    restore_onnx_names(graph, metadata)
    for tensor, name in zip(graph.inputs, context.node.input, strict=True):
        tensor.name = name  # it differs where ONNX Runtime has dropped an Identity
    return graph


def _places(path: Path, contexts: Sequence[ContextNode]) -> list[NodePlace]:
    """The first release stored no record, so the nodes are those of this model."""
    subgraphs = {context.node.name: index for index, context in enumerate(contexts)}
    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return [
        NodePlace(
            node.name,
            node.op_type,
            [name for name in node.input if name not in weights],
            list(node.output),
            subgraphs.get(node.name),
        )
        for node in graph.node
    ]
