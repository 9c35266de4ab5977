"""Cuts some nodes out of a model, and runs them as written on ONNX Runtime's CPU provider."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.engine import Executable
from ..lower import lower
from ..read.folding import literal_session
from ..read.forms.recipe import MICROSOFT, Names
from ..read.source import Group, Node, Value


class Extract:
    def __init__(
        self,
        model: onnx.ModelProto,
        nodes: Sequence[Node],
        outputs: Sequence[Value],
        libraries: Sequence[str] = (),
        replaced: Mapping[Node, Sequence[onnx.NodeProto]] | None = None,
    ) -> None:
        """`libraries` hold custom operators, and `replaced` has other nodes that stand in for some."""
        self._wanted = [value.name for value in outputs]
        self._detector = next((_FloatDetector(node) for node in nodes if node.is_detector), None)
        if self._detector:
            nodes = [node for node in nodes if not node.is_detector]
            outputs = [value for value in dict.fromkeys([*outputs, *self._detector.heads]) if value.producer in nodes]
        written = {value for node in nodes for value in node.writes}
        reads = dict.fromkeys(value for node in nodes for value in node.reads if value not in written)
        self.inputs = [value for value in reads if value.constant is None]
        self._output_names = [value.name for value in outputs]
        protos = [proto for node in nodes for proto in (replaced or {}).get(node, [node.proto])]
        domains = {"", *_domains(protos)}
        part = onnx.ModelProto(ir_version=model.ir_version)
        part.opset_import.extend(entry for entry in model.opset_import if entry.domain in domains)
        if MICROSOFT in domains - {entry.domain for entry in part.opset_import}:  # only the plain form uses it
            part.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        part.graph.node.extend(protos)
        names = Names(())
        for proto in part.graph.node:  # the parts of a node share its name, which ONNX Runtime does not allow
            proto.name = proto.name and names.new(proto.name)
        part.graph.input.extend(_declaration(model, value) for value in self.inputs)
        part.graph.output.extend(_declaration(model, value) for value in outputs)
        part.graph.initializer.extend(
            numpy_helper.from_array(v.constant, v.name) for v in reads if v.constant is not None
        )
        self._session = literal_session(part, libraries) if outputs else None

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        feed = {value.name: values[value.name] for value in self.inputs}
        arrays = self._session.run(self._output_names, feed) if self._session else []
        results = dict(zip(self._output_names, arrays, strict=True))
        if self._detector:
            results |= self._detector.run({**values, **results})
        return {name: results[name] for name in self._wanted}


class _FloatDetector:
    """ONNX Runtime has no operator for a prototxt's decoding, so the engine's, which is float, is its own reference."""

    def __init__(self, node: Node) -> None:
        self.heads, self._outputs = node.reads[: node.attributes["heads"]], node.writes
        self._executable = Executable(lower(Group([node], self.heads, self._outputs)))

    def run(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        results = self._executable.run([values[value.name] for value in self.heads])
        return {value.name: result for value, result in zip(self._outputs, results, strict=True)}


def _declaration(model: onnx.ModelProto, value: Value) -> onnx.ValueInfoProto:
    """Without a shape, which inference may have got wrong."""
    if value.dtype is not None:
        return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)), None)
    declared = (*model.graph.input, *model.graph.value_info, *model.graph.output)
    return next((info for info in declared if info.name == value.name), onnx.ValueInfoProto(name=value.name))


def _domains(protos: Sequence[onnx.NodeProto]) -> Iterator[str]:
    for proto in protos:
        yield proto.domain
        for attribute in proto.attribute:
            yield from _domains(attribute.g.node)
