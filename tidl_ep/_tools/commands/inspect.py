"""What an artifacts folder or a one-file model holds."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option, Typer

from ..._compiler.cpus import DEFAULT_CPU, cpu_named
from ..._compiler.graph.engine import Executable
from ..._compiler.graph.ir import Graph, Layer, Tensor
from ..._compiler.quantize.precision.costs import Costs
from ..._compiler.write.pictures import stored_type
from ..._data.frames import static_shape
from ..._data.inputs import Input
from ..._files import Error
from .. import flags, terminal
from ..diagnosis.noise import Histogram, histogram, sample
from ..output_files import files_read, refuse_overwriting
from ..report.page import Content, content_of, work_chart, write_report
from ..sessions import FilePath, open_artifacts, plain_errors
from ..views import Command, Table, View, abridged, counted
from .check import Placement, placement_sentence

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LayerFacts:
    tensor: str
    nodes: list[str]
    kind: str
    subgraph: int
    shape: list[int | None]  # in the order in which the axes lie in memory
    stored_type: str
    scales: list[float]  # one, or one for each channel; real = (code - zero point) * scale
    zero_points: list[int]
    weight_bits: int | None  # that the largest weight needs, with its sign
    weight_bytes: int
    multiply_accumulates: int | None  # None while a shape is open, as are the other figures of a run
    traffic_bytes: int | None  # what one run reads and writes, weights included, before any cache helps
    histogram: Histogram | None  # of the weights' codes


@dataclass(frozen=True)
class Inspection:
    version: str
    onnxruntime_version: str
    options: dict[str, str]
    calibration_frames: int
    weight_bytes: int
    arena_bytes: int | None
    multiply_accumulates: int | None
    traffic_bytes: int | None
    layers: list[LayerFacts]
    placement: Placement
    target_cpu: str = DEFAULT_CPU
    estimated_ms: float | None = None  # of the subgraphs, on one core of that CPU
    images: dict[str, object] = field(default_factory=dict)  # the image flags that are stored


def inspect(
    artifacts: FilePath, *, shapes: Mapping[str, Sequence[int]] | None = None, target: str | None = None
) -> Inspection:
    """`shapes` settles, by name, the inputs of subgraphs whose sizes the model leaves open.

    The time is estimated for `target`; by default, the CPU that the artifacts were compiled for.
    """
    compiled, shapes = open_artifacts(artifacts), shapes or {}
    names = [tensor.name for graph in compiled.subgraphs for tensor in graph.inputs]
    if unknown := [name for name in shapes if name not in names]:
        raise Error(f"no subgraph has the input '{unknown[0]}'; there are {', '.join(names)}")
    layers: list[LayerFacts] = []
    arenas: list[int | None] = []
    target, cycles = target or compiled.record.options.get("target_cpu") or DEFAULT_CPU, 0.0
    with plain_errors():
        cpu = cpu_named(target)
    for index, graph in enumerate(compiled.subgraphs):
        arena, sizes, work = _plan(graph, shapes)
        arenas.append(arena)
        cycles += sum(map(Costs([cpu.family], sizes).compiled, work, work.values()))
        layers += [_facts(index, layer, sizes, work.get(layer)) for layer in graph.layers]
    record = compiled.record
    return Inspection(
        version=record.version,
        onnxruntime_version=record.onnxruntime_version,
        options=record.options,
        images=record.images,
        calibration_frames=record.frames,
        weight_bytes=sum(layer.weight_bytes for layer in layers),
        arena_bytes=_total(arenas),
        multiply_accumulates=_total([layer.multiply_accumulates for layer in layers]),
        traffic_bytes=_total([layer.traffic_bytes for layer in layers]),
        layers=layers,
        placement=Placement.of(record.nodes),
        target_cpu=target,
        estimated_ms=None if None in arenas else cpu.milliseconds(cycles),
    )


def _total(parts: Sequence[int | None]) -> int | None:
    return None if None in parts else sum(filter(None, parts))


def _plan(
    graph: Graph, shapes: Mapping[str, Sequence[int]]
) -> tuple[int | None, Mapping[Tensor, tuple[int, ...]], dict[Layer, int]]:
    """The arena's size, each tensor's shape and each layer's work, as far as the inputs' shapes are known."""
    inputs = []
    for tensor in graph.inputs:
        declared, given = Input(tensor.name, tensor.dtype, tensor.shape), shapes.get(tensor.name)
        if given is None and None in tensor.shape[1:]:
            log.warning("%s has open sizes; --shape settles them, and with them the figures of a run", declared)
            return None, {}, {}
        if given is not None and (not declared.accepts(tuple(given)) or min(given, default=1) < 1):
            raise Error(f"the shape {list(given)} does not fit {declared}")
        shape = static_shape(declared if given is None else Input(tensor.name, tensor.dtype, tuple(given)))
        inputs.append(np.zeros(shape, tensor.dtype))
    try:
        with plain_errors():
            executable = Executable(graph)
            work = {entry.layer: entry.multiply_accumulates for entry in executable.profile(inputs, repeats=1)}
            return executable.arena_bytes(inputs), executable.shapes(inputs), work
    except Error as error:
        if any(tensor.name in shapes for tensor in graph.inputs):
            raise
        log.warning("the figures of a run depend on the inputs' values: %s", error)
        return None, {}, {}


def _facts(subgraph: int, layer: Layer, sizes: Mapping[Tensor, tuple[int, ...]], work: int | None) -> LayerFacts:
    output, weights = layer.outputs[0], layer.attributes.get("weights")
    constants = [*layer.attributes.values(), *(tensor.constant for tensor in layer.reads)]
    weight_bytes = sum(array.nbytes for array in constants if isinstance(array, np.ndarray) and array.dtype != np.int64)
    variables = [tensor for tensor in (*dict.fromkeys(layer.reads), *layer.outputs) if tensor.constant is None]
    moved = sum(math.prod(sizes.get(tensor, ())) * np.dtype(stored_type(tensor)).itemsize for tensor in variables)
    codes = weights if isinstance(weights, np.ndarray) and weights.dtype.kind == "i" else None
    return LayerFacts(
        tensor=output.onnx_name or output.name,
        nodes=layer.nodes,
        kind=layer.kind,
        subgraph=subgraph,
        shape=list(sizes.get(output, output.shape)),
        stored_type=stored_type(output),
        scales=output.quantization.scales.tolist() if output.quantization else [],
        zero_points=output.quantization.zero_points.tolist() if output.quantization else [],
        weight_bits=None if codes is None else int(np.abs(codes).max(initial=0)).bit_length() + 1,
        weight_bytes=weight_bytes,
        multiply_accumulates=work,
        traffic_bytes=weight_bytes + moved if sizes else None,
        histogram=None if codes is None else histogram(sample(codes)),
    )


def _view(result: Inspection) -> View:
    def row(layer: LayerFacts) -> list[str]:
        scales = "..".join(dict.fromkeys(f"{pick(layer.scales):.2g}" for pick in (min, max))) if layer.scales else ""
        shape = "x".join("?" if size is None else str(size) for size in layer.shape)
        figures = layer.multiply_accumulates, layer.weight_bytes, layer.traffic_bytes
        bits = str(layer.weight_bits or "")
        return [layer.tensor, layer.kind, shape, layer.stored_type, scales, bits, *map(abridged, figures)]

    layers = Table(
        "Layers",
        ["Tensor", "Kind", "Shape", "Type", "Scale"],
        ["Weight bits", "MACs", "Weight bytes", "Traffic bytes"],
        list(map(row, result.layers)),
        histograms=[layer.histogram for layer in result.layers],
        histogram_title="Weight codes",
    )
    options = Table("Options", ["Option", "Value"], [], [list(item) for item in result.options.items()])
    circumstances = f" with ONNX Runtime {result.onnxruntime_version}, on {counted(result.calibration_frames, 'frame')}"
    summary: list[str | Command] = [
        f"Compiled by tidl-ep {result.version}{circumstances if result.onnxruntime_version else ''}.",
        placement_sentence(result.placement),
        f"{counted(len(result.layers), 'layer')}, with {abridged(result.weight_bytes) or 0} bytes of weights.",
    ]
    if result.arena_bytes is not None:
        figures = result.multiply_accumulates, result.arena_bytes, result.traffic_bytes
        work, arena, traffic = (abridged(figure) or "0" for figure in figures)
        summary.append(f"One run: {work} multiply-accumulates, an arena of {arena} bytes, traffic of {traffic} bytes.")
    if result.estimated_ms:
        summary.append(f"The cost model expects about {result.estimated_ms:.3g} ms on one core of {result.target_cpu}.")
    images = Table("Image flags", ["Flag", "Value"], [], [[name, str(x)] for name, x in result.images.items()])
    return View([layers, options, images], summary)


@content_of.register
def _report(result: Inspection) -> Content:
    chart = work_chart([(layer.tensor, layer.multiply_accumulates or 0) for layer in result.layers])
    return Content("inspect", _view(result), result.placement.nodes, chart)


cli = Typer()


@cli.command("inspect")
def _command(
    artifacts: Annotated[Path, Argument(metavar="DIR", help="An artifacts folder, or a one-file model.")],
    shape: Annotated[
        list[str] | None, Option(metavar="NAME=1x3xHxW", help="An input's shape, if the model leaves it open.")
    ] = None,
    target: flags.Target = None,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """List the compiled layers, their number formats, their memory and the options used."""
    refuse_overwriting(html, files_read(artifacts=artifacts))
    result = inspect(artifacts, shapes=flags.shapes(shape), target=target)
    terminal.show_result(result, _view(result), as_json)
    if html:
        write_report(result, html, artifacts.resolve().name)
