"""Writes a standard QDQ model, for the compiler of an accelerator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import onnx
from typer import Option, Typer

from ..._compiler.export import export_model
from ..._compiler.export.profiles import PROFILES
from ..._compiler.progress import progress_bar
from ..._compiler.quantize.settings import FLOOR_DB
from ..._compiler.target.accuracy import Figure
from ..._data.frames import Data, at_most
from ..._data.images import Preprocessing
from ..._files import Error, write_file
from ..._importers.formats import read_model
from .. import flags, terminal
from ..output_files import files_read, paths_in, refuse_overwriting
from ..sessions import FilePath, Runtime, plain_errors, with_progress
from ..views import Table, View, counted, decibels
from ..workflow import frames_for

DEFAULT_FRAMES = 20


@dataclass(frozen=True)
class FloatNode:
    name: str
    op_type: str
    reason: str


@dataclass(frozen=True)
class Export:
    model: Path
    profile: str
    frames: int
    held_out: int  # of the frames; they set neither ranges nor rounding
    quantized_nodes: int
    float_nodes: list[FloatNode]
    outputs: list[Figure]  # against float, as ONNX defines the file's arithmetic
    ti_options: dict[str, int]  # with which TI's compiler should take the file


def export(
    model: FilePath,
    data: Data,
    output: FilePath,
    *,
    profile: str = "generic",
    keep_float: Sequence[str] = (),
    frames: int = DEFAULT_FRAMES,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
) -> Export:
    """Calibrate on at most `frames` frames, and write the model in 8 bits within the profile's limits."""
    if (limits := PROFILES.get(profile.lower())) is None:
        raise Error(f"there is no profile '{profile}'; there are {', '.join(PROFILES)}")
    if isinstance(keep_float, str):
        raise Error("keep_float takes a list of names, not one name")
    path = Path(output)
    chosen = at_most(frames_for(model, data, images), frames)
    refuse_overwriting(path, files_read(Path(model), None, paths_in(data)))
    source = read_model(Path(model))
    if sum(tensor.ByteSize() for tensor in source.graph.initializer) > onnx.checker.MAXIMUM_PROTOBUF:
        raise Error(f"{model} has more than 2 GB of weights, the limit for exporting")
    feeds = [frame.load() for frame in with_progress(chosen, "reading")]
    libraries = [str(Path(library).resolve()) for library in runtime.custom_op_libraries]
    with plain_errors(model), progress_bar(True) as progress:
        result = export_model(source, feeds, limits, keep_float, libraries, progress)
    write_file(path, result.model.SerializeToString())

    for figure in result.figures:
        if figure.db < FLOOR_DB:
            logging.getLogger("tidl_ep").warning(
                f"'{figure.output}' reaches only {figure.db:.1f} dB within this profile's limits; check the task's own "
                "score, and keep delicate nodes in float if it falls"
            )
    ti_options = {
        "advanced_options:prequantized_model": 1,
        "advanced_options:quantization_scale_type": limits.ti_scale_type or 0,
    }
    floats = [FloatNode(*node) for node in result.float_nodes]
    counts = len(chosen), result.held_out, result.quantized_nodes
    return Export(path, profile.lower(), *counts, floats, result.figures, ti_options if limits.ti_scale_type else {})


def _view(result: Export) -> View:
    floats = Table(
        "Left in float", ["Node", "Operator", "Reason"], [], [[n.name, n.op_type, n.reason] for n in result.float_nodes]
    )
    frames = f"on {counted(result.held_out, 'frame')} held out" if result.held_out else "on calibration frames"
    rows = [[f.output, decibels(f.db) if f.agreement is None else f"{f.agreement:.2%}"] for f in result.outputs]
    nodes, calibration = counted(result.quantized_nodes, "node"), counted(result.frames, "frame")
    sentences = [f"Quantized {nodes} for the profile {result.profile}, on {calibration}, and wrote {result.model}."]
    if result.ti_options:
        options = " and ".join(f"{key}={value}" for key, value in result.ti_options.items())
        sentences.append(f"Give TI's compiler {options}.")
    return View([floats, Table(f"Against float, {frames}", ["Output"], ["dB or agreement"], rows)], [*sentences])


cli = Typer()


@cli.command("export")
@flags.with_groups
def _command(
    model: flags.Model,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The QDQ model to write.")],
    data: flags.Data = None,
    profile: Annotated[
        str, Option(metavar="NAME", help=f"The accelerator's limits: {', '.join(PROFILES)}.")
    ] = "generic",
    keep_float: Annotated[
        list[str] | None, Option(metavar="NODE", help="Leave this node in float. Repeatable.")
    ] = None,
    frames: Annotated[int, Option(min=1, metavar="N", help="The most frames to calibrate on.")] = DEFAULT_FRAMES,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Write a standard QDQ model, for TI's compiler or another accelerator's."""
    result = export(
        model,
        flags.required(data),
        output,
        profile=profile,
        keep_float=keep_float or (),
        frames=frames,
        images=images,
        runtime=runtime,
    )
    terminal.show_result(result, _view(result), as_json)
