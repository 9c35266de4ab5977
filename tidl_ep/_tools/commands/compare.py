"""Float against fixed point, for every layer and output."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from typer import Option, Typer

from ..._compiler.graph.queries import detections
from ..._compiler.target.accuracy import EXACT_DB
from ..._data.frames import Data, Frame, at_most
from .. import flags, terminal
from ..diagnosis.advice import Remedy, try_remedies
from ..diagnosis.noise import Noise
from ..diagnosis.probe import LayerError, Probe, float_session, wanted_names
from ..output_files import files_read, refuse_overwriting
from ..report.page import Chart, Content, Point, content_of, write_report
from ..sessions import FilePath, Runtime, offloaded_session, open_artifacts, plain_errors, with_progress
from ..views import Command, Table, View, counted, decibels
from ..workflow import Images, frames_for
from .check import Placement

DEFAULT_FRAMES = 20
DEFAULT_TARGET_DB = 20.0


@dataclass(frozen=True)
class OutputError:
    name: str
    db: float | None  # of a real-valued output
    largest_error: float | None
    equal: float | None  # of an integer output: the share of values that are the same
    other_shape: int  # frames that could not be compared, as when a detector finds another number of boxes


@dataclass(frozen=True)
class Comparison:
    frames: int
    target_db: float
    outputs: list[OutputError]
    layers: list[LayerError]
    loss_starts: str | None  # a layer's tensor; None if the target is met
    remedies: list[Remedy] | None  # the last is the most accurate; None if none were tried
    placement: Placement


def compare(
    model: FilePath,
    artifacts: FilePath,
    data: Data,
    *,
    frames: int = DEFAULT_FRAMES,
    target_db: float = DEFAULT_TARGET_DB,
    advise: bool = True,
    images: Images = None,
    runtime: Runtime = Runtime(),
) -> Comparison:
    """If an output is below `target_db`, `advise` tries remedies in a temporary folder. `artifacts` is only read."""
    chosen = at_most(frames_for(model, data, images, artifacts), frames)
    compiled, fixed = open_artifacts(artifacts), offloaded_session(model, artifacts, runtime, True)
    watched = compiled.outside_bodies
    reference = float_session(model, wanted_names(list(watched.values())), runtime)
    replaced = {tensor.name for graph in compiled.subgraphs for tensor in detections(graph)}
    outputs, comparable = _Outputs(replaced), set(reference.output_names) - replaced
    with plain_errors():
        probes = [Probe(index, graph, comparable) for index, graph in watched.items()]
        for frame in with_progress(chosen, "comparing"):
            feed = frame.load()
            floats = feed | reference.run(feed, frame.name)
            outputs.add(floats, fixed.run(feed, frame.name))
            for probe in probes:
                probe.add_frame(floats)
    layers = [layer for probe in probes for layer in probe.results()]

    def worst_db(folder: FilePath, some_frames: Sequence[Frame]) -> float:
        session, trial = offloaded_session(model, folder, runtime, True), _Outputs(replaced)
        for feed in (frame.load() for frame in some_frames):
            trial.add(reference.run(feed), session.run(feed))
        return trial.worst_db

    start, remedies = None, None
    if layers and outputs.worst_db < target_db:
        start = _where_loss_starts(layers, target_db).tensor
        if advise:
            options = compiled.record.options
            remedies = try_remedies(model, options, layers, chosen, artifacts, target_db, runtime, worst_db)
    placement = Placement.of(compiled.record.nodes)
    return Comparison(len(chosen), target_db, outputs.results(), layers, start, remedies, placement)


def _where_loss_starts(layers: Sequence[LayerError], target_db: float) -> LayerError:
    """The first layer that misses the target, or else the noisiest."""
    return next((layer for layer in layers if layer.db < target_db), min(layers, key=lambda layer: layer.own_db))


class _Outputs:
    def __init__(self, replaced: set[str]) -> None:
        self._replaced = replaced  # by a prototxt, which the float model knows nothing of
        self._other_shape: dict[str, int] = {}
        self._real: defaultdict[str, Noise] = defaultdict(Noise)
        self._equal: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, floats: Mapping[str, np.ndarray], fixed: Mapping[str, np.ndarray]) -> None:
        for name, actual in fixed.items():
            comparable = isinstance(actual, np.ndarray) and actual.shape == floats[name].shape
            comparable &= name not in self._replaced
            self._other_shape[name] = self._other_shape.get(name, 0) + (not comparable)
            if comparable and actual.dtype.kind == "f":
                self._real[name].add(floats[name], actual)
            elif comparable and actual.size:
                self._equal[name].append(float(np.mean(actual == floats[name])))

    @property
    def worst_db(self) -> float:
        """For this, the share of integers that differ counts as the ratio of noise to signal."""
        integers = [Noise(1.0, 1 - float(np.mean(shares))) for shares in self._equal.values()]
        return min((noise.db for noise in (*self._real.values(), *integers)), default=EXACT_DB)

    def results(self) -> list[OutputError]:
        return [
            OutputError(
                name,
                self._real[name].db if name in self._real else None,
                self._real[name].largest if name in self._real else None,
                float(np.mean(self._equal[name])) if name in self._equal else None,
                other_shape,
            )
            for name, other_shape in self._other_shape.items()
        ]


def _view(result: Comparison) -> View:
    layers = Table(
        "Layers",
        ["Tensor", "Kind", "Type"],
        ["dB", "Own dB", "Max error", "Clipped"],
        [
            [
                x.tensor,
                x.kind,
                x.stored_type,
                decibels(x.db),
                decibels(x.own_db),
                f"{x.largest_error:.3g}",
                f"{x.clipped:.2%}",
            ]
            for x in result.layers
        ],
        [index for index, layer in enumerate(result.layers) if layer.tensor == result.loss_starts],
        [layer.histogram for layer in result.layers],
        "Values (line: float)",
    )
    rows = [
        [
            output.name,
            decibels(output.db),
            "" if output.largest_error is None else f"{output.largest_error:.3g}",
            "" if output.equal is None else f"{output.equal:.2%}",
            str(output.other_shape or ""),
        ]
        for output in result.outputs
    ]
    outputs = Table("Outputs", ["Output"], ["dB", "Max error", "Equal", "Frames not comparable"], rows).trimmed()
    return View([layers, outputs], _verdict(result))


def _verdict(result: Comparison) -> list[str | Command]:
    target = f"{result.target_db:g} dB on {counted(result.frames, 'frame')}"
    if not result.layers:
        if any(node.owner and node.subgraph is not None for node in result.placement.nodes):
            return ["Only the outputs are compared, since the layers lie in the bodies of If, Loop or Scan."]
        return ["No layer with a real-valued result is offloaded."]
    if result.loss_starts is None:
        if any(output.other_shape for output in result.outputs):
            return [f"Outputs reach {target} where their shapes are those of float; judge the rest by the layers."]
        return [f"Every output reaches {target}."]
    ranked = sorted(result.layers, key=lambda x: x.own_db)[:3]
    noisiest = ", ".join(f"'{x.tensor}' ({x.own_db:.1f} dB)" for x in ranked if x.own_db < EXACT_DB) or "none"
    nodes = next(layer.nodes for layer in result.layers if layer.tensor == result.loss_starts)
    lines: list[str | Command] = [
        f"An output is below {target}. The loss starts at '{result.loss_starts}' ({', '.join(nodes) or 'an input'}).",
        f"The noisiest layers on their own: {noisiest}.",
    ]
    for remedy in result.remedies or ():
        gain = f"from {decibels(remedy.db_before)} to {decibels(remedy.db_after)} dB"
        lines.append(f"A trial went {gain}: {remedy.description}.{' Add to `tidl-ep compile`:' * bool(remedy.flags)}")
        lines += [Command(remedy.flags)] if remedy.flags else []
    if result.remedies == []:
        lines.append("No trial was better. Calibrate on more frames, or name the noisiest in deny_list:layer_name.")
    return lines


@content_of.register
def _report(result: Comparison) -> Content:
    points = [Point(layer.tensor, layer.db, layer.own_db) for layer in result.layers]
    values = [result.target_db, *(min(max(db, -20), 100) for layer in result.layers for db in (layer.db, layer.own_db))]
    ticks = range(20 * math.floor(min(0, *values) / 20), int(max(values)) + 20, 20)
    chart = Chart("Signal to noise along the network", "dB", points, list(ticks), result.target_db)
    return Content("compare", _view(result), result.placement.nodes, chart)


cli = Typer()


@cli.command("compare")
@flags.with_groups
def _command(
    model: flags.Model,
    artifacts: flags.Artifacts,
    data: flags.Data = None,
    target_db: Annotated[
        float, Option(min=1, max=150, metavar="DB", help="The signal to noise that every output should reach.")
    ] = DEFAULT_TARGET_DB,
    no_advice: Annotated[bool, Option("--no-advice", help="Compile no trials of remedies.")] = False,
    frames: Annotated[int, Option(min=1, metavar="N", help="The most frames to compare.")] = DEFAULT_FRAMES,
    images: Images = None,
    runtime: Runtime = Runtime(),
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Find where fixed point loses accuracy, and the options that win it back."""
    refuse_overwriting(html, files_read(model, artifacts, flags.required(data)))
    result = compare(
        model,
        artifacts,
        flags.required(data),
        frames=frames,
        target_db=target_db,
        advise=not no_advice,
        images=images,
        runtime=runtime,
    )
    terminal.show_result(result, _view(result), as_json)
    if html:
        write_report(result, html, model.name)
