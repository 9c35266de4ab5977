"""Latency beside ONNX Runtime's CPU provider, and the time of each layer."""

import os
import platform
import re
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import onnxruntime as ort
from typer import Option, Typer

from ... import _engine
from ..._bridge import VERSION
from ..._compiler.graph.engine import Executable
from ..._data.frames import Data, Feed, random_frames
from ..._files import Error
from .. import flags, terminal
from ..diagnosis.probe import frames_of_subgraphs
from ..one_file import with_artifacts
from ..sessions import (
    FilePath,
    Runtime,
    Session,
    offloaded_session,
    open_artifacts,
    plain_errors,
    session_options,
    with_progress,
)
from ..views import Table, View, counted
from ..workflow import Images, frames_for, inputs_of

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
    cpu_provider: Latency | None  # in float, with all of ONNX Runtime's optimisations; a one-file model has no floats
    layers: list[LayerTime]
    machine: dict[str, str] = field(default_factory=dict)  # so that the result makes sense to someone else


def bench(
    model: FilePath,
    artifacts: FilePath | None = None,
    data: Data | None = None,
    *,
    runs: int = DEFAULT_RUNS,
    images: Images = None,
    runtime: Runtime = Runtime(threads=1),
) -> Benchmark:
    """Times the first frame of `data`, or a random one. The providers take turns, to meet the same load."""
    if runs < 1:
        raise Error(f"the number of runs must be at least 1, but is {runs}")
    model, artifacts = with_artifacts(model, artifacts)
    inputs, subgraphs = inputs_of(model), open_artifacts(artifacts).outside_bodies
    feed = (random_frames(inputs, 1) if data is None else frames_for(model, data, images, artifacts))[0].load()
    sessions = [offloaded_session(model, artifacts, runtime)]
    sessions += [] if model == artifacts else [Session(model, session_options(runtime))]
    samples: list[list[float]] = [[] for _ in sessions]
    for first in with_progress(range(min(_ROUNDS, runs)), "timing"):
        for session, times in zip(sessions, samples, strict=True):
            time.sleep(0 if runtime.threads == 1 else _SETTLING_SECONDS)
            session.run(feed)
            times += [_milliseconds(session, feed) for _ in range(first, runs, _ROUNDS)]
    offloaded, *cpu = (Latency(statistics.median(times), min(times)) for times in samples)

    threads, layers = runtime.threads or os.cpu_count() or 1, []
    frames = frames_of_subgraphs(model, artifacts, list(subgraphs.values()), feed, runtime)
    for (index, graph), frame in zip(subgraphs.items(), frames, strict=True):
        with plain_errors():
            profile = Executable(graph).profile(frame, threads, runs)
        for entry in profile:
            layer, output = entry.layer, entry.layer.outputs[0]
            cost = entry.method, 1e3 * entry.seconds, entry.multiply_accumulates
            layers.append(LayerTime(output.onnx_name or output.name, layer.nodes, layer.kind, index, *cost))
    return Benchmark(threads, runs, offloaded, cpu[0] if cpu else None, layers, _machine())


def _machine() -> dict[str, str]:
    # An Arm core has no name there, only a part number.
    cores = re.findall(r"^(?:model name|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "architecture": platform.machine(),
        "processor": ", ".join(dict.fromkeys(cores)),
        "kernel_family": os.environ.get("TIDL_EP_ISA") or _engine.kernel_families()[-1],
        "tidl_ep": VERSION,
        "onnxruntime": ort.__version__,
    }


def _milliseconds(session: Session, feed: Feed) -> float:
    start = time.perf_counter()
    session.run(feed)
    return 1e3 * (time.perf_counter() - start)


def _view(result: Benchmark) -> View:
    total, rows = sum(layer.least_ms for layer in result.layers) or 1, []
    for layer in result.layers:
        rate = layer.multiply_accumulates / layer.least_ms / 1e6 if layer.least_ms else 0
        figures = f"{layer.least_ms:.3f}", f"{layer.least_ms / total:.1%}", f"{rate:.1f}" if rate else ""
        rows.append([layer.tensor, layer.kind, layer.method, *figures])
    providers = {"TIDLExecutionProvider": result.offloaded, "CPUExecutionProvider (float)": result.cpu_provider}
    times = [
        [name, f"{latency.median_ms:.3f}", f"{latency.least_ms:.3f}"] for name, latency in providers.items() if latency
    ]
    method = f"{counted(result.runs, 'run')} on {counted(result.threads, 'thread')}"
    if result.cpu_provider:
        ratio = result.cpu_provider.median_ms / result.offloaded.median_ms
        verdict = f"{ratio:.2f} times the CPU provider's speed, in {method}."
    else:
        verdict = f"Timed in {method}. To compare with float, name the float model before this one."
    return View(
        [
            Table("Layers", ["Tensor", "Kind", "Method"], ["Least ms", "Share", "GMAC/s"], rows),
            Table("The whole model", ["Provider"], ["Median ms", "Least ms"], times),
        ],
        [verdict],
    )


cli = Typer()


@cli.command("bench")
@flags.with_groups
def _command(
    model: flags.Model,
    artifacts: flags.OptionalArtifacts = None,
    data: flags.Data = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="Timed runs of each provider.")] = DEFAULT_RUNS,
    images: Images = None,
    runtime: Runtime = Runtime(threads=1),
    as_json: flags.Json = False,
) -> None:
    """Time the model beside the CPU provider, and each layer. Without --data, the input is random."""
    result = bench(model, artifacts, data or None, runs=runs, images=images, runtime=runtime)
    terminal.show_result(result, _view(result), as_json)
