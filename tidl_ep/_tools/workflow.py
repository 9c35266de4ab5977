"""Compiling and running: what a TI script does with the two providers."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._compiler.options import Options
from .._compiler.record import Accuracy
from .._compiler.session import Steering, steered
from .._compiler.target.score import ScoreTarget
from .._files import Error
from .._importers.files import read_onnx
from .._importers.frames import Data, Frame, find_frames, spread
from .._importers.images import Preprocessing
from .._importers.inputs import Input, model_inputs
from .._plugin import COMPILATION_PROVIDER
from .placement import Placement
from .sessions import (
    FilePath,
    Runtime,
    Session,
    canonical_options,
    offloaded_session,
    open_artifacts,
    session_options,
    with_progress,
)

FRAMES_OPTION = "advanced_options:calibration_frames"

Score = Callable[[list[dict[str, np.ndarray]]], float]


@dataclass(frozen=True)
class Compilation:
    artifacts: Path
    frames: int
    placement: Placement
    signal_to_noise: dict[str, float]  # in dB, for each real-valued output of the model and of its subgraphs
    accuracy: Accuracy | None = None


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
) -> Compilation:
    """Calibrate on at most `frames` frames, and write the artifacts; by default into `<model>.tidl`.

    `score` gets the outputs of all frames of `data`, as `run` returns them, and gives a number that is higher for
    better results. The quickest network whose score is at most `max_loss` below that of float is chosen.
    """
    if (score is None) != (max_loss is None):
        raise Error("score and max_loss go together: give both, or neither")
    if max_loss is not None and not 0 <= max_loss < math.inf:
        raise Error(f"max_loss must be 0 or more, but is {max_loss}")
    settings = canonical_options(options)
    parsed = Options.parse(settings)
    found = frames_for(model, data, images)
    chosen = spread(found, parsed.calibration_frames if frames is None else frames)
    folder = Path(artifacts or parsed.artifacts_folder or f"{os.fspath(model)}.tidl")
    if score is None or max_loss is None:
        return compile_frames(model, chosen, folder, settings, runtime)
    failures: list[Exception] = []
    target = ScoreTarget(_guarded(score, failures), max_loss, lambda: (frame.load() for frame in found))
    try:
        return compile_frames(model, chosen, folder, settings, runtime, target)
    except Error:
        if failures:  # only text passes through ONNX Runtime
            raise failures[0] from None
        raise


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


def run(
    model: FilePath,
    artifacts: FilePath,
    data: Data,
    *,
    options: Mapping[str, object] | None = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
) -> list[dict[str, np.ndarray]]:
    """The outputs of each frame, by name."""
    return list(run_frames(model, artifacts, frames_for(model, data, images), options or {}, runtime))


def inputs_of(model: FilePath) -> list[Input]:
    return model_inputs(read_onnx(Path(model), weights=False))


def frames_for(model: FilePath, data: Data, images: Preprocessing) -> list[Frame]:
    return find_frames(data, inputs_of(model), images)


def compile_frames(
    model: FilePath,
    frames: Sequence[Frame],
    folder: Path,
    options: Mapping[str, object],
    runtime: Runtime,
    score: ScoreTarget | None = None,
) -> Compilation:
    # A damaged image is found before the folder is touched.
    feeds = [frame.load() for frame in with_progress(frames, "reading")]
    settings = {**options, "artifacts_folder": folder, FRAMES_OPTION: len(feeds)}
    libraries = [str(Path(library).resolve()) for library in runtime.custom_op_libraries]
    with steered(Steering(libraries=libraries, score=score)):
        session = Session(model, session_options(runtime), COMPILATION_PROVIDER, **settings)
    for frame, feed in zip(frames, feeds, strict=True):
        session.run(feed, "" if frame is frames[-1] else frame.name)  # the last run does all the work
    record = open_artifacts(folder).record
    return Compilation(folder, len(feeds), Placement.of(record.nodes), record.signal_to_noise, record.accuracy)


def run_frames(
    model: FilePath, artifacts: FilePath, frames: Sequence[Frame], options: Mapping[str, object], runtime: Runtime
) -> Iterator[dict[str, np.ndarray]]:
    session = offloaded_session(model, artifacts, runtime, **canonical_options(options))
    for frame in with_progress(frames, "running"):
        yield session.run(frame.load(), frame.name)
