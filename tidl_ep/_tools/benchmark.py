"""Latency beside ONNX Runtime's CPU provider, and the time of each layer."""

import os
import statistics
import time
from dataclasses import dataclass

from .._compiler.engine import Executable
from .._files import Error
from .._importers.frames import Data, Feed, find_frames, random_frames
from .._importers.images import Preprocessing
from .probe import float_session, subgraph_inputs
from .sessions import (
    FilePath,
    Runtime,
    Session,
    offloaded_session,
    open_artifacts,
    plain_errors,
    session_options,
    with_progress,
)
from .workflow import inputs_of

DEFAULT_RUNS = 50
_ROUNDS = 5
_SETTLING_SECONDS = 0.05  # for the other session's threads to stop spinning


@dataclass(frozen=True)
class Latency:
    median_ms: float
    least_ms: float


@dataclass(frozen=True)
class LayerTime:
    tensor: str
    nodes: list[str]
    kind: str
    subgraph: int
    method: str
    least_ms: float
    multiply_accumulates: int


@dataclass(frozen=True)
class Benchmark:
    threads: int
    runs: int
    offloaded: Latency
    cpu_provider: Latency  # in float, with all of ONNX Runtime's optimisations
    layers: list[LayerTime]


def bench(
    model: FilePath,
    artifacts: FilePath,
    data: Data | None = None,
    *,
    runs: int = DEFAULT_RUNS,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(threads=1),
) -> Benchmark:
    """Times the first frame of `data`, or a random one. The providers take turns, to meet the same load."""
    if runs < 1:
        raise Error(f"the number of runs must be at least 1, but is {runs}")
    inputs, subgraphs = inputs_of(model), open_artifacts(artifacts).subgraphs
    feed = (random_frames(inputs, 1) if data is None else find_frames(data, inputs, images))[0].load()
    sessions = offloaded_session(model, artifacts, runtime), Session(model, session_options(runtime))
    samples: tuple[list[float], list[float]] = [], []
    for first in with_progress(range(min(_ROUNDS, runs)), "timing"):
        for session, times in zip(sessions, samples, strict=True):
            time.sleep(0 if runtime.threads == 1 else _SETTLING_SECONDS)
            session.run(feed)
            times += [_milliseconds(session, feed) for _ in range(first, runs, _ROUNDS)]
    offloaded, cpu = (Latency(statistics.median(times), min(times)) for times in samples)

    threads, layers = runtime.threads or os.cpu_count() or 1, []
    between = {tensor.name for graph in subgraphs for tensor in graph.inputs} - feed.keys()
    floats = feed | (float_session(model, between, runtime).run(feed) if between else {})
    for index, graph in enumerate(subgraphs):
        with plain_errors():
            profile = Executable(graph).profile(subgraph_inputs(graph, floats), threads, runs)
        for entry in profile:
            layer, output = entry.layer, entry.layer.outputs[0]
            cost = entry.method, 1e3 * entry.seconds, entry.multiply_accumulates
            layers.append(LayerTime(output.onnx_name or output.name, layer.nodes, layer.kind, index, *cost))
    return Benchmark(threads, runs, offloaded, cpu, layers)


def _milliseconds(session: Session, feed: Feed) -> float:
    start = time.perf_counter()
    session.run(feed)
    return 1e3 * (time.perf_counter() - start)
