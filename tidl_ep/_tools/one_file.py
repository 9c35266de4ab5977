"""Writes the EPContext model, which holds its compiled networks, and finds those of any model."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnxruntime as ort

from .._compiler.write.context_nodes import context_nodes
from .._files import Error, write_file
from .._importers.formats import read_model
from .._importers.ti_folder.reading import model_folder
from .._plugin import EXECUTION_PROVIDER
from .sessions import FilePath, Runtime, Session, open_artifacts, session_options

_WEIGHTS_APART_FROM_INPUTS = 4  # the first IR version that allows it


def with_artifacts(model: FilePath, artifacts: FilePath | None) -> tuple[Path, Path]:
    """The model, and what holds its networks: the given artifacts, the model itself, or the default folder."""
    described = model_folder(Path(model))
    path = described.model if described else Path(model)
    if not context_nodes(path):
        return path, Path(artifacts or (described.artifacts if described else f"{path}.tidl"))
    if artifacts is not None and Path(artifacts) != path:
        raise Error(f"{path} holds its compiled networks, so leave out {artifacts}")
    return path, path


def write_one_file(model: FilePath, artifacts: Path, path: Path, runtime: Runtime) -> None:
    compiled = open_artifacts(artifacts)
    if compiled.record.subgraphs_in_bodies:
        raise Error(f"one file cannot hold networks inside If, Loop or Scan, so {path} was not written; ship a folder")
    if not compiled.subgraphs:
        raise Error(f"nothing is offloaded, so {path} was not written; `tidl-ep check` gives the reasons")
    with tempfile.TemporaryDirectory() as scratch:
        settings = session_options(runtime)
        entries = {"enable": "1", "embed_mode": "1", "file_path": f"{scratch}/model.onnx"}
        for key, value in entries.items():
            settings.add_session_config_entry(f"ep.context_{key}", value)
        # Higher levels rewrite the remaining nodes for this machine's CPU.
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        Session(model, settings, EXECUTION_PROVIDER, artifacts_folder=artifacts)
        context = onnx.load(entries["file_path"])
    source = read_model(Path(model), weights=False)
    # Applications keep their labels there.
    onnx.helper.set_model_props(context, {p.key: p.value for p in (*source.metadata_props, *context.metadata_props)})
    # ONNX Runtime declares the newest of all that it knows, which an older one on the board would refuse.
    context.ir_version = max(source.ir_version, _WEIGHTS_APART_FROM_INPUTS)
    bodies = [context.graph.node, *(function.node for function in context.functions)]
    used = {"", "ai.onnx", *(domain for nodes in bodies for domain in _domains(nodes))}
    imports = [entry for entry in context.opset_import if entry.domain in used]
    del context.opset_import[:]
    context.opset_import.extend(imports)
    write_file(path, context.SerializeToString())


def _domains(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield node.domain
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _domains(graph.node)
