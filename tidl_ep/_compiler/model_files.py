"""What only the model's own file can tell, since ONNX Runtime has rewritten the graph before a provider sees it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import onnx
from google.protobuf.message import DecodeError, Message

from .. import _engine


@dataclass(frozen=True)
class ModelFiles:
    """The defaults describe a model given as bytes."""

    hash: str = ""
    external_data: list[str] = field(default_factory=list)  # relative to the model
    tensor_names: set[str] | None = None
    node_names: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            model = onnx.load_model_from_string(path.read_bytes())
            external_data = sorted(set(_external_data(model)))
            checksum = _engine.checksum_files(
                [os.fsencode(p) for p in (path, *map(path.parent.joinpath, external_data))]
            )
        except (OSError, DecodeError, _engine.Error):  # ONNX Runtime's own format, for one
            return cls()
        graph = model.graph
        tensors = {info.name for info in graph.input} | {name for node in graph.node for name in node.output}
        return cls(hash_text(checksum), external_data, tensors, {node.name for node in graph.node})


def hash_text(checksum: int) -> str:
    return f"{checksum:016x}"


def _external_data(message: Message) -> Iterator[str]:
    """Tensors may also lie in attributes, bodies and functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
    elif not isinstance(message, onnx.ValueInfoProto):
        for descriptor, value in message.ListFields():
            if descriptor.message_type:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _external_data(part)
