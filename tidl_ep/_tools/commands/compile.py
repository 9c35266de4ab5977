"""Calibrates, quantizes and writes the artifacts."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from typer import Option, Typer

from ..._compiler.options import Options
from ..._compiler.target.accuracy import Accuracy, Figure
from ..._compiler.target.score import ScoreTarget
from ..._data.cameras import Camera, Format, Size, Yuv
from ..._data.frames import Data, at_most, find_frames
from ..._data.images import Preprocessing
from ..._data.labels.sources import LabelSource
from ..._files import Error
from ..._importers.ti_folder.reading import model_folder
from .. import flags, terminal
from ..evaluation.grader import Grader, Scoring
from ..evaluation.scoring_flags import LabelsFlag, MaxLossFlag, asking
from ..evaluation.target import score_target
from ..one_file import write_one_file
from ..output_files import files_read, paths_in, refuse_overwriting
from ..sessions import FilePath, Runtime, Session, canonical_options, session_options
from ..views import Table, View, counted, decibels
from ..workflow import Images, camera_model, compile_frames, inputs_of
from .check import Placement, cpu_table, placement_sentence

Score = Callable[[list[dict[str, np.ndarray]]], float]
_Streamed = Callable[[Iterable[dict[str, np.ndarray]]], float]


@dataclass(frozen=True)
class Compilation:
    artifacts: Path
    frames: int
    placement: Placement
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output of the model and of its subgraphs
    accuracy: Accuracy | None = None
    one_file: Path | None = None
    model: Path | None = None  # the one that was written for an input format; the artifacts are for it


def compile(
    model: FilePath,
    data: Data,
    artifacts: FilePath | None = None,
    *,
    options: Mapping[str, object] | None = None,
    frames: int | None = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
    score: Score | Scoring | None = None,
    max_loss: float | None = None,
    one_file: FilePath | None = None,
    labels: LabelSource | None = None,
    input_format: Format | None = None,
    frame_size: Size | None = None,
    yuv: Yuv = "bt601",
) -> Compilation:
    """Calibrate on at most `frames` frames, and write the artifacts; by default into `<model>.tidl`.

    The quickest network whose score on all of `data` is at most `max_loss` below that of float is chosen. The score is
    that of `evaluate`, given `labels` or a Scoring. Or `score` is a function that gets the outputs of all frames, as
    `run` returns them, and gives a number that is higher for better results.

    With `input_format`, a new model is written and compiled, which takes a camera's frames of `frame_size`, a width
    and a height, and does itself what `images` says. `yuv` is the standard of NV12's colours.

    `one_file` names an EPContext model to write as well, which needs neither `model` nor the artifacts.

    `model` may be one of TI's model folders, which then gives the defaults of `options` and `images`.
    """
    if labels is not None and callable(score):
        raise Error("labels are for a Scoring; a function that gives the score must bring its own")
    score = Scoring() if score is None and labels is not None else score
    if (score is None) != (max_loss is None):
        raise Error("a score, or labels, and max_loss go together: give both, or neither")
    if max_loss is not None and not 0 <= max_loss < math.inf:
        raise Error(f"max_loss must be 0 or more, but is {max_loss}")
    if input_format is None and (frame_size or yuv != "bt601"):
        raise Error("--frame-size and --yuv describe a camera's frames; give --input-format too")
    described, asked = model_folder(Path(model)), bool(images)
    settings = canonical_options({**(described.options() if described else {}), **(options or {})})
    parsed = Options.parse(settings)
    given, written = artifacts or parsed.artifacts_folder, None
    if not isinstance(images, Preprocessing):
        images = replace(described.preprocessing() if described else Preprocessing(), **(images or {}))
    if described:
        model, given = described.model, given or (None if input_format else described.artifacts)
    single, original = None if one_file is None else Path(one_file), Path(model)
    failures: list[Exception] = []
    with ExitStack() as stack:
        if input_format:
            written = Path(given or Path(model).parent, f"{Path(model).stem}.{input_format}.onnx")
            model = stack.enter_context(camera_model(model, Camera(input_format, frame_size, yuv), images, written))
            images = Preprocessing(
                resize=images.resize, pad_value=images.pad_value
            )  # which now fits images to the frame
        folder = Path(given or f"{os.fspath(written or model)}.tidl")
        found = find_frames(data, inputs := inputs_of(model), images, stored=written is not None or not asked)
        chosen = at_most(found, parsed.calibration_frames if frames is None else frames)
        refuse_overwriting(single, chain(files_read(original, folder, paths_in(data)), [written]))
        target = None
        if isinstance(score, Scoring) and max_loss is not None:
            reference = Session(model, session_options(runtime, in_turn=True))
            grader = Grader(found, inputs[0], labels, score, reference)
            target = stack.enter_context(score_target(grader, reference, max_loss))
        elif callable(score) and max_loss is not None:
            target = ScoreTarget(_on_a_list(score), max_loss, lambda: (frame.load() for frame in found))
        target = target and replace(target, score=_guarded(target.score, failures))
        try:
            record = compile_frames(model, chosen, folder, settings, runtime, target, images)
        except Error:
            if failures:  # only text passes through ONNX Runtime
                raise failures[0] from None
            raise
    if single:
        write_one_file(written or model, folder, single, runtime)
    placement = Placement.of(record.nodes)
    return Compilation(folder, len(chosen), placement, record.signal_to_noise, record.accuracy, single, written)


def _on_a_list(score: Score) -> _Streamed:
    return lambda outputs: score(list(outputs))


def _guarded(score: _Streamed, failures: list[Exception]) -> _Streamed:
    def guarded(outputs: Iterable[dict[str, np.ndarray]]) -> float:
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
    if accuracy.score is not None:
        sentences.append(f"The score is {accuracy.score:.2f}, and in float {accuracy.float_score:.2f}.")
    sentences.append(f"Calibrated on {counted(result.frames, 'frame')}, and wrote {result.artifacts}.")
    if result.model:
        camera = next(target for target in inputs_of(result.model) if target.intake)
        sentences.append(f"The artifacts are for the new model {result.model}, whose {camera} takes the frames.")
    if result.one_file:
        sentences.append(f"Wrote {result.one_file}, which runs without the folder and without the float model.")
    return View([cpu_table(result.placement), noise], [*sentences])


def _camera_flag(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text, rich_help_panel="Camera")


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
    target: flags.Target = None,
    option: flags.Options = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to calibrate on.", show_default="20")
    ] = None,
    input_format: Annotated[
        str | None, _camera_flag("rgb|bgr|gray|nv12", "Write and compile a model that takes such frames of bytes.")
    ] = None,
    frame_size: Annotated[str | None, _camera_flag("WxH", "Their size, if it is not the model's.")] = None,
    yuv: Annotated[str, _camera_flag("bt601|bt709[-full]", "NV12's colours, in limited or full range.")] = "bt601",
    labels: LabelsFlag = None,
    max_loss: MaxLossFlag = None,
    scoring: Scoring = Scoring(),
    images: Images = None,
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Calibrate, quantize and write the artifacts."""
    flagged = {"tensor_bits": bits, "target_db": target_db, "target_cpu": target}
    if max_loss is None and (labels or scoring != Scoring()):
        raise Error("--labels and the scoring flags set a target, so give --max-loss too")

    def work(scoring: Scoring) -> Compilation:
        return compile(
            model,
            flags.required(data),
            output,
            options={key: x for key, x in flagged.items() if x is not None} | flags.pairs("--option", option),
            frames=frames,
            images=images,
            runtime=runtime,
            score=None if max_loss is None else scoring,
            max_loss=max_loss,
            one_file=one_file,
            labels=labels,
            input_format=cast(Format | None, input_format and input_format.lower()),
            frame_size=flags.width_and_height("--frame-size", frame_size),
            yuv=cast(Yuv, yuv.lower()),
        )

    result = asking(work, scoring)
    terminal.show_result(result, _view(result), as_json)
