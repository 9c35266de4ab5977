"""Gathers the files of a package."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import numpy as np
import onnx
from onnx import helper

from .. import _engine
from .._bridge import VERSION
from .._compiler.graph.ir import Graph
from .._compiler.read.model_files import ModelFiles, hash_text
from .._compiler.write.artifacts import MANIFEST, network_name
from .._compiler.write.context_nodes import context_nodes
from .._data.frames import Feed
from .._data.images import Preprocessing
from .._files import Error
from .._importers.formats import converted
from .._packages import manifest
from .._packages.archive import digests
from .._packages.manifest import Manifest, Sample, is_plain_path
from .._plugin import EXECUTION_PROVIDER
from .diagnosis.probe import frames_of_subgraphs
from .output_files import numbers_in
from .sessions import Runtime, Session, offloaded_session, open_artifacts, session_options

_ARTIFACTS = "artifacts"
_OPEN_SIZE = 256


class Packer:
    """The layout is that of TI's model folders."""

    def __init__(self, model: Path, artifacts: Path, feed: Feed, runtime: Runtime) -> None:
        self.files: dict[str, bytes] = {}
        self.compiled = open_artifacts(artifacts)
        count = len(self.compiled.subgraphs)
        outputs = offloaded_session(model, artifacts, runtime, on_out_of_range="ignore").run(feed)
        self.outputs = {name: numbers_in(outputs, name) for name in outputs}
        if nodes := context_nodes(artifacts):
            name = self._add_model(artifacts, [node.file for node in nodes if node.file])
            networks = [node.network(artifacts) for node in nodes]
        else:
            name = self._add_model(model, [])
            boundaries = (f"subgraph_{index}_tidl_io_1.bin" for index in range(count))
            for file in (MANIFEST, *map(network_name, range(count)), *boundaries):
                self.add(f"{_ARTIFACTS}/{file}", artifacts / file)
            if (artifacts / "allowedNode.txt").is_file():
                self.add(f"{_ARTIFACTS}/allowedNode.txt", artifacts / "allowedNode.txt")
            networks = [self.files[f"{_ARTIFACTS}/{network_name(index)}"] for index in range(count)]
        self.sample = self._sample("sample", name, "" if nodes else _ARTIFACTS, feed, self.outputs)
        self._cpu_nodes = sum(node.subgraph is None for node in self.compiled.record.nodes)
        self._alone = None
        if count and self._cpu_nodes:
            seen = self.compiled.outside_bodies
            real = dict(
                zip(seen, frames_of_subgraphs(model, artifacts, list(seen.values()), feed, runtime), strict=True)
            )
            frames = [real.get(index) or _made_up(graph) for index, graph in enumerate(self.compiled.subgraphs)]
            self._alone = self._subgraphs_alone(networks, frames, runtime)

    def add(self, name: str, source: Path) -> None:
        if not is_plain_path(name):
            raise Error(f"a package cannot hold a file named {name!r}; rename it, or move it beside the model")
        try:
            self.files[name] = source.read_bytes()
        except OSError as error:
            raise Error(f"cannot read {source}: {error.strerror}") from error

    def finished(self, rule: Preprocessing, unchecked: Mapping[str, bytes]) -> dict[str, bytes]:
        """All the files, with the manifest. Those that are `unchecked` are the user's to edit."""
        counts = len(self.compiled.subgraphs), self._cpu_nodes
        contents = Manifest(VERSION, asdict(rule), *counts, self.sample, self._alone, digests(self.files))
        return {manifest.NAME: contents.encode(), **unchecked, **self.files}

    def _add_model(self, model: Path, beside: Sequence[str]) -> str:
        if (content := converted(model)) is not None:
            self.files["model/model.onnx"] = content
            return "model/model.onnx"
        self.add(f"model/{model.name}", model)
        for name in (*ModelFiles.read(model).external_data, *beside):
            self.add(f"model/{PurePosixPath(name)}", model.parent / name)
        return f"model/{model.name}"

    def _sample(self, folder: str, model: str, artifacts: str, feed: Feed, outputs: Feed) -> Sample:
        def stored(side: str, arrays: Feed) -> dict[str, str]:
            names = {name: f"{folder}/{side}_{index}.npy" for index, name in enumerate(arrays)}
            for name, array in arrays.items():
                if array.dtype.kind not in "biuf":
                    raise Error(f"the {side} '{name}' is not a tensor of numbers, so a package cannot hold it")
                np.save(buffer := io.BytesIO(), array)
                self.files[names[name]] = buffer.getvalue()
            return names

        return Sample(model, artifacts, stored("input", feed), stored("output", outputs))

    def _subgraphs_alone(
        self, networks: Sequence[bytes], frames: Sequence[Sequence[np.ndarray]], runtime: Runtime
    ) -> Sample:
        graphs = self.compiled.subgraphs
        feed = {_name(index, "input", i): x for index, frame in enumerate(frames) for i, x in enumerate(frame)}
        embedded = _side_by_side(graphs, feed, [{"embed_mode": 1, "ep_cache_context": network} for network in networks])
        outputs = Session(embedded, session_options(runtime), EXECUTION_PROVIDER, on_out_of_range="ignore").run(feed)
        places = []
        for index, network in enumerate(networks):
            name = next((name for name, content in self.files.items() if content == network), network_name(index))
            self.files[name] = network
            places.append({"embed_mode": 0, "ep_cache_context": name, "notes": hash_text(_engine.checksum(network))})
        self.files["subgraphs.onnx"] = _side_by_side(graphs, feed, places)
        return self._sample("sample/subgraphs", "subgraphs.onnx", "", feed, outputs)


def _made_up(graph: Graph) -> list[np.ndarray]:
    """No session shows the tensors inside the body of an If, Loop or Scan."""
    rng, frame = np.random.default_rng(0), []
    for tensor in graph.inputs:
        shape = [(_OPEN_SIZE if axis else 1) if size is None else size for axis, size in enumerate(tensor.shape)]
        low, high = np.nan_to_num(tensor.limits[:2], posinf=1, neginf=-1) if tensor.limits else (0, 1)
        frame.append(np.asarray(rng.uniform(low, high, shape)).astype(tensor.dtype))
    return frame


def _name(subgraph: int, side: str, index: int) -> str:
    return f"subgraph {subgraph}, {side} {index}"


def _side_by_side(graphs: Sequence[Graph], feed: Feed, places: Sequence[Mapping[str, object]]) -> bytes:
    """An EPContext model in which no subgraph depends on another."""

    def declared(name: str, dtype: np.dtype, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    nodes, outputs = [], []
    for index, (graph, place) in enumerate(zip(graphs, places, strict=True)):
        reads = [_name(index, "input", i) for i in range(len(graph.inputs))]
        writes = {_name(index, "output", i): tensor.dtype for i, tensor in enumerate(graph.outputs)}
        node = helper.make_node("EPContext", reads, list(writes), f"subgraph_{index}", domain="com.microsoft")
        node.attribute.extend(
            helper.make_attribute(*entry) for entry in {"source": EXECUTION_PROVIDER, **place}.items()
        )
        nodes.append(node)
        outputs += [declared(name, dtype) for name, dtype in writes.items()]
    inputs = [declared(name, array.dtype, array.shape) for name, array in feed.items()]
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(nodes, "subgraphs", inputs, outputs)
    return helper.make_model(whole, ir_version=8, opset_imports=imports).SerializeToString()
