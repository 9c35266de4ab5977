"""Compiling and running: what a TI script does with the two providers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .._compiler.session import Steering, steered
from .._compiler.target.score import ScoreTarget
from .._compiler.write.record import Record
from .._data.frames import Data, Frame, find_frames
from .._data.images import Preprocessing
from .._data.inputs import Input, model_inputs
from .._importers.onnx_files import read_onnx
from .._plugin import COMPILATION_PROVIDER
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
) -> Record:
    # A damaged image is found before the folder is touched.
    feeds = [frame.load() for frame in with_progress(frames, "reading")]
    settings = {**options, "artifacts_folder": folder, FRAMES_OPTION: len(feeds)}
    libraries = [str(Path(library).resolve()) for library in runtime.custom_op_libraries]
    with steered(Steering(libraries=libraries, score=score)):
        session = Session(model, session_options(runtime), COMPILATION_PROVIDER, **settings)
    for frame, feed in zip(frames, feeds, strict=True):
        session.run(feed, "" if frame is frames[-1] else frame.name)  # the last run does all the work
    return open_artifacts(folder).record


def run_frames(
    model: FilePath, artifacts: FilePath, frames: Sequence[Frame], options: Mapping[str, object], runtime: Runtime
) -> Iterator[dict[str, np.ndarray]]:
    session = offloaded_session(model, artifacts, runtime, **canonical_options(options))
    for frame in with_progress(frames, "running"):
        yield session.run(frame.load(), frame.name)
