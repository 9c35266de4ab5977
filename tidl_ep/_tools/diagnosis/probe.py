"""Watches the layers of a compiled subgraph beside ONNX Runtime's float tensors."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from ... import _engine
from ..._compiler.graph.engine import Executable
from ..._compiler.graph.ir import FLOAT, Graph, Layer, Tensor
from ..._compiler.graph.queries import picked
from ..._compiler.read.forms.halves import widened
from ..._compiler.write.pictures import stored_type
from ..._files import Error
from ..._importers.formats import read_model
from ..._plugin import EXECUTION_PROVIDER
from ..sessions import FilePath, Runtime, Session, session_options
from .noise import Codec, Histogram, Noise, histogram, pieces, sample

_HISTOGRAM_FRAMES = 4


@dataclass(frozen=True)
class LayerError:
    tensor: str  # the ONNX tensor that the layer writes
    nodes: list[str]
    kind: str
    subgraph: int
    stored_type: str
    db: float  # signal to noise, with all that earlier layers have lost
    own_db: float  # of this layer alone, when it starts from float inputs and rounds them
    largest_error: float
    clipped: float  # the share of float values that lie outside the tensor's range
    reads: list[str]  # its quantized inputs
    histogram: Histogram


def float_session(model: FilePath, names: set[str], runtime: Runtime) -> Session:
    """A CPU session that returns the model's outputs, and all the named tensors that it can find."""
    proto, settings = read_model(Path(model)), session_options(runtime, in_turn=True)
    if not names <= _tensor_names(proto):  # the rest was made by the optimisations that ran before the provider
        with tempfile.TemporaryDirectory() as scratch:
            optimizing = session_options(runtime)
            optimizing.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
            optimizing.optimized_model_filepath = f"{scratch}/model.onnx"
            Session(proto.SerializeToString(), optimizing)
            optimized = read_model(Path(optimizing.optimized_model_filepath))
        proto = max(proto, optimized, key=lambda candidate: len(names & _tensor_names(candidate)))
    added = (names & _tensor_names(proto)) - {value.name for value in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(added))
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return Session(proto.SerializeToString(), settings)


def frames_of_subgraphs(
    model: Path, artifacts: Path, subgraphs: Sequence[Graph], feed: Mapping[str, np.ndarray], runtime: Runtime
) -> list[list[np.ndarray]]:
    """What each subgraph reads when the model gets this feed."""
    between = {tensor.name for graph in subgraphs for tensor in graph.inputs} - feed.keys()
    values = dict(feed)
    if between:
        watched = _context_session if artifacts.is_file() else float_session
        values |= watched(artifacts if artifacts.is_file() else model, between, runtime).run(dict(feed))
    return [subgraph_inputs(graph, values) for graph in subgraphs]


def _context_session(model: FilePath, names: set[str], runtime: Runtime) -> Session:
    proto, settings = read_model(Path(model)), session_options(runtime)
    declared = {value.name: value for value in proto.graph.value_info}
    added = sorted(names - {value.name for value in proto.graph.output})
    proto.graph.output.extend(declared.get(name, onnx.ValueInfoProto(name=name)) for name in added)
    settings.add_session_config_entry("ep.context_file_path", str(model))
    return Session(proto.SerializeToString(), settings, EXECUTION_PROVIDER, on_out_of_range="ignore")


def wanted_names(subgraphs: Sequence[Graph]) -> set[str]:
    results = {tensor.onnx_name or "" for graph in subgraphs for tensor in graph.tensors() if _is_comparable(tensor)}
    return results | {tensor.name for graph in subgraphs for tensor in graph.inputs}


def subgraph_inputs(graph: Graph, floats: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    if missing := [tensor.name for tensor in graph.inputs if tensor.name not in floats]:
        raise Error(f"the model has no tensor '{missing[0]}', which the artifacts read; compile it again")
    return [widened(floats[tensor.name]) for tensor in graph.inputs]


@dataclass
class _Watch:
    layer: Layer
    sources: list[Tensor]  # the nearest earlier tensors that have a float original
    alone: Executable  # from those to this one
    total: Noise = field(default_factory=Noise)
    own: Noise = field(default_factory=Noise)
    clipped: int = 0
    count: int = 0
    samples: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, codec: Codec, expected: np.ndarray, stored: np.ndarray, alone: np.ndarray) -> np.ndarray:
        """Returns the expected values, rounded as the tensor holds them."""
        rounded = np.empty(stored.size, stored.dtype)
        sampled: list[np.ndarray] | None = [] if len(self.samples) < _HISTOGRAM_FRAMES else None
        for piece in pieces(expected.size, codec.period):
            actual = codec.values(stored.ravel()[piece])
            self.clipped += codec.store(expected[piece], rounded[piece])
            self.total.add(expected[piece], actual)
            if alone.shape == stored.shape:
                self.own.add(expected[piece], codec.values(alone.ravel()[piece]))
            if sampled is not None:
                sampled.append(actual)
        if sampled:
            self.samples.append((sample(np.concatenate(sampled)), sample(expected)))
        self.count += expected.size
        return rounded.reshape(stored.shape)


class Probe:
    """Each subgraph starts from float inputs, so it is charged with its own loss only."""

    def __init__(self, index: int, graph: Graph, available: set[str]) -> None:
        self._index, self._graph, self._executable = index, graph, Executable(graph)
        writers = graph.producers()
        known = {tensor for tensor in writers if _is_comparable(tensor) and tensor.onnx_name in available}
        # Behind a selection the rows need not be float's, so only what is rounded there is worth a look.
        self._picked = picked(graph)
        known -= {tensor for tensor in self._picked if not tensor.quantization}
        self._watches = {}
        for tensor in (tensor for tensor in writers if tensor in known):
            part = _part_before(tensor, graph, writers, known)
            self._watches[tensor] = _Watch(writers[tensor], part.inputs, Executable(part))

    def add_frame(self, floats: Mapping[str, np.ndarray]) -> None:
        inputs = subgraph_inputs(self._graph, floats)
        rounded = dict(zip(self._graph.inputs, inputs, strict=True))

        def observe(tensor: Tensor, stored: np.ndarray) -> None:
            if not (watch := self._watches.get(tensor)):
                return
            expected = widened(floats[tensor.onnx_name or ""]).transpose(tensor.layout)
            rounded[tensor] = stored
            if expected.size != stored.size:  # a size that depends on values, which rounding has changed
                return
            try:
                (alone,) = watch.alone.run([rounded[source] for source in watch.sources])
            except _engine.Error:
                if tensor in self._picked:  # its sources differ in their rows
                    return
                raise
            rounded[tensor] = watch.add(Codec(tensor), expected.ravel(), stored, alone)

        self._executable.run(inputs, observe=observe)

    def results(self) -> list[LayerError]:
        """A tensor is listed once, without its copies in other layouts."""
        first = {tensor.onnx_name: tensor for tensor in reversed(self._watches)}
        return [
            LayerError(
                tensor=tensor.onnx_name or "",
                nodes=watch.layer.nodes,
                kind=watch.layer.kind,
                subgraph=self._index,
                stored_type=stored_type(tensor),
                db=watch.total.db,
                own_db=watch.own.db,
                largest_error=watch.total.largest,
                clipped=watch.clipped / watch.count,
                reads=[source.onnx_name or source.name for source in watch.sources if source.quantization],
                histogram=histogram(*map(np.concatenate, zip(*watch.samples, strict=True))),
            )
            for tensor, watch in self._watches.items()
            if watch.count and first[tensor.onnx_name] is tensor
        ]


def _tensor_names(model: onnx.ModelProto) -> set[str]:
    return {name for node in model.graph.node for name in node.output} | {value.name for value in model.graph.input}


def _is_comparable(tensor: Tensor) -> bool:
    return tensor.onnx_name is not None and tensor.dtype == FLOAT and tensor.constant is None


def _part_before(result: Tensor, graph: Graph, writers: Mapping[Tensor, Layer], known: set[Tensor]) -> Graph:
    layers, pending = set(), [result]
    sources: dict[Tensor, None] = {}
    for tensor in pending:
        if tensor not in writers or (tensor in known and tensor is not result):
            if tensor.constant is None:
                sources[tensor] = None
        elif writers[tensor] not in layers:
            layers.add(writers[tensor])
            pending += writers[tensor].reads
    inputs = [tensor for tensor in sources if writers.get(tensor) not in layers]
    return Graph(inputs, [result], [layer for layer in graph.layers if layer in layers])
