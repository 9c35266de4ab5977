"""What only the model's own file can tell, since ONNX Runtime has rewritten the graph before a provider sees it."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import onnx
from google.protobuf.message import DecodeError, Message

from ... import _engine


@dataclass(frozen=True)
class FixedSize:
    """A size that the file leaves open, and that a free-dimension override of the session has fixed."""

    input: str
    axis: int
    size: int
    label: str  # its name, or else its denotation


@dataclass(frozen=True)
class ModelFiles:
    """The defaults describe a model given as bytes."""

    hash: str = ""
    external_data: list[str] = field(default_factory=list)  # relative to the model
    tensor_names: set[str] | None = None
    node_names: set[str] = field(default_factory=set)
    open_sizes: dict[tuple[str, int], str] = field(default_factory=dict)  # their labels, by input and axis
    fixed_sizes: list[FixedSize] = field(default_factory=list)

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
        nodes = [node for inner in all_graphs(graph) for node in inner.node]
        tensors = {info.name for inner in all_graphs(graph) for info in inner.input}
        tensors |= {name for node in nodes for name in node.output}
        open_sizes = {
            place: label
            for place, size in _input_sizes(graph).items()
            if not _is_fixed(size) and (label := size.dim_param or size.denotation)
        }
        return cls(hash_text(checksum), external_data, tensors, {node.name for node in nodes}, open_sizes)

    def as_opened(self, shown: onnx.ModelProto, warn: Callable[[str], None]) -> Self:
        """With what the session's options have changed in the model that ONNX Runtime showed the provider."""
        fixed = [
            FixedSize(*place, size.dim_value, self.open_sizes[place])
            for place, size in _input_sizes(shown.graph).items()
            if place in self.open_sizes and _is_fixed(size)
        ]
        if fixed:
            sizes = ", ".join(dict.fromkeys(f"'{size.label}' = {size.size}" for size in fixed))
            warn(
                f"free-dimension overrides are compiled in, so the artifacts will run only with {sizes}; "
                "compile without the overrides to keep those sizes open"
            )
        return replace(self, fixed_sizes=fixed)


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """It, and the bodies within it at any depth."""
    yield graph
    yield from (inner for node in graph.node for body in bodies_of(node) for inner in all_graphs(body))


def hash_text(checksum: int) -> str:
    return f"{checksum:016x}"


def _input_sizes(graph: onnx.GraphProto) -> dict[tuple[str, int], onnx.TensorShapeProto.Dimension]:
    return {
        (info.name, axis): size for info in graph.input for axis, size in enumerate(info.type.tensor_type.shape.dim)
    }


def _is_fixed(size: onnx.TensorShapeProto.Dimension) -> bool:
    return size.HasField("dim_value") and size.dim_value >= 0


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
