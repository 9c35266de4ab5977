"""Calibrates, quantizes and writes the artifacts."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option, Typer

from ..._compiler.options import Options
from ..._compiler.target.accuracy import Accuracy, Figure
from ..._compiler.target.score import ScoreTarget
from ..._data.frames import Data, at_most
from ..._data.images import Preprocessing
from ..._files import Error
from .. import flags, terminal
from ..one_file import write_one_file
from ..output_files import files_read, paths_in, refuse_overwriting
from ..sessions import FilePath, Runtime, canonical_options
from ..views import Table, View, counted, decibels
from ..workflow import compile_frames, frames_for
from .check import Placement, cpu_table, placement_sentence

Score = Callable[[list[dict[str, np.ndarray]]], float]


@dataclass(frozen=True)
class Compilation:
    artifacts: Path
    frames: int
    placement: Placement
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output of the model and of its subgraphs
    accuracy: Accuracy | None = None
    one_file: Path | None = None


def compile(
    model: FilePath,
    data: Data,
    artifacts: FilePath | None = None,
    *,
    options: Mapping[str, object] | None = None,
    frames: int | None = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    score: Score | None = None,
    max_loss: float | None = None,
    one_file: FilePath | None = None,
) -> Compilation:
    """Calibrate on at most `frames` frames, and write the artifacts; by default into `<model>.tidl`.

    `score` gets the outputs of all frames of `data`, as `run` returns them, and gives a number that is higher for
    better results. The quickest network whose score is at most `max_loss` below that of float is chosen.
    `one_file` names an EPContext model to write as well, which needs neither `model` nor the artifacts.
    """
    if (score is None) != (max_loss is None):
        raise Error("score and max_loss go together: give both, or neither")
    if max_loss is not None and not 0 <= max_loss < math.inf:
        raise Error(f"max_loss must be 0 or more, but is {max_loss}")
    settings = canonical_options(options)
    parsed = Options.parse(settings)
    found = frames_for(model, data, images)
    chosen = at_most(found, parsed.calibration_frames if frames is None else frames)
    folder = Path(artifacts or parsed.artifacts_folder or f"{os.fspath(model)}.tidl")
    single = None if one_file is None else Path(one_file)
    refuse_overwriting(single, files_read(Path(model), folder, paths_in(data)))
    failures: list[Exception] = []
    target = None
    if score is not None and max_loss is not None:
        target = ScoreTarget(_guarded(score, failures), max_loss, lambda: (frame.load() for frame in found))
    try:
        record = compile_frames(model, chosen, folder, settings, runtime, target, images)
    except Error:
        if failures:  # only text passes through ONNX Runtime
            raise failures[0] from None
        raise
    if single:
        write_one_file(model, folder, single, runtime)
    placement = Placement.of(record.nodes)
    return Compilation(folder, len(chosen), placement, record.signal_to_noise, record.accuracy, single)


def _guarded(score: Score, failures: list[Exception]) -> Score:
    def guarded(outputs: list[dict[str, np.ndarray]]) -> float:
        try:
            if not math.isfinite(number := float(score(outputs))):
                raise Error(f"score must return a finite number, but returned {number}")
        except Exception as error:
            failures.append(error)
            raise
        return number

    return guarded


def _view(result: Compilation) -> View:
    accuracy = result.accuracy
    assert accuracy is not None

    def amount(figure: Figure | None) -> str:
        return "" if figure is None else decibels(figure.db) if figure.agreement is None else f"{figure.agreement:.2%}"

    parts = [accuracy.worst_part(figure) for figure in accuracy.outputs]
    frames = f"with {counted(accuracy.held_out, 'frame')} held out" if accuracy.held_out else "on calibration frames"
    noise = Table(
        f"Against float, {frames}; `tidl-ep compare` measures others",
        ["Output"],
        ["dB or agreement", "Worst part"],
        [[figure.output, amount(figure), amount(part)] for figure, part in zip(accuracy.outputs, parts, strict=True)],
    )
    sentences = [placement_sentence(result.placement)]
    if accuracy.target_db and accuracy.figures:
        met = all(figure.db >= figure.wanted(accuracy.target_db) for figure in accuracy.figures)
        cost = f"{accuracy.time_factor:.2f} times the modelled time of the default choice"
        sentences.append(f"The target of {accuracy.target_db:g} dB is {'met' if met else 'missed'}, at {cost}.")
    sentences.append(f"Calibrated on {counted(result.frames, 'frame')}, and wrote {result.artifacts}.")
    if result.one_file:
        sentences.append(f"Wrote {result.one_file}, which runs without the folder and without the float model.")
    return View([cpu_table(result.placement), noise], [*sentences])


cli = Typer()


@cli.command("compile")
@flags.with_groups
def _command(
    model: flags.Model,
    data: flags.Data = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="The artifacts folder.", show_default="MODEL.tidl")
    ] = None,
    one_file: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an EPContext model, which holds its compiled networks.")
    ] = None,
    bits: Annotated[int | None, Option(metavar="8|16|32", help="The option tensor_bits.", show_default="8")] = None,
    target_db: Annotated[
        float | None,
        Option(
            metavar="DB", help="Choose the quickest network whose outputs all reach this.", show_default="a floor of 20"
        ),
    ] = None,
    option: flags.Options = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to calibrate on.", show_default="20")
    ] = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Calibrate, quantize and write the artifacts."""
    flagged = {"tensor_bits": bits, "target_db": target_db}
    result = compile(
        model,
        flags.required(data),
        output,
        options={key: value for key, value in flagged.items() if value is not None} | flags.pairs("--option", option),
        frames=frames,
        images=images,
        runtime=runtime,
        one_file=one_file,
    )
    terminal.show_result(result, _view(result), as_json)
