"""Compiling and running: what a TI script does with the two providers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._compiler.options import Options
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


@dataclass(frozen=True)
class Compilation:
    artifacts: Path
    frames: int
    placement: Placement
    signal_to_noise: dict[str, float]  # in dB on the calibration frames, for each output of a subgraph


def compile(
    model: FilePath,
    data: Data,
    artifacts: FilePath | None = None,
    *,
    options: Mapping[str, object] | None = None,
    frames: int | None = None,
    images: Preprocessing = Preprocessing(),
    runtime: Runtime = Runtime(),
) -> Compilation:
    """Calibrate on at most `frames` frames, and write the artifacts; by default into `<model>.tidl`."""
    settings = canonical_options(options)
    parsed = Options.parse(settings)
    chosen = spread(frames_for(model, data, images), parsed.calibration_frames if frames is None else frames)
    folder = Path(artifacts or parsed.artifacts_folder or f"{os.fspath(model)}.tidl")
    return compile_frames(model, chosen, folder, settings, runtime)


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
    model: FilePath, frames: Sequence[Frame], folder: Path, options: Mapping[str, object], runtime: Runtime
) -> Compilation:
    # A damaged image is found before the folder is touched.
    feeds = [frame.load() for frame in with_progress(frames, "reading")]
    settings = {**options, "artifacts_folder": folder, FRAMES_OPTION: len(feeds)}
    session = Session(model, session_options(runtime), COMPILATION_PROVIDER, **settings)
    for frame, feed in zip(frames, feeds, strict=True):
        session.run(feed, "" if frame is frames[-1] else frame.name)  # the last run does all the work
    record = open_artifacts(folder).record
    return Compilation(folder, len(feeds), Placement.of(record.nodes), record.signal_to_noise)


def run_frames(
    model: FilePath, artifacts: FilePath, frames: Sequence[Frame], options: Mapping[str, object], runtime: Runtime
) -> Iterator[dict[str, np.ndarray]]:
    session = offloaded_session(model, artifacts, runtime, **canonical_options(options))
    for frame in with_progress(frames, "running"):
        yield session.run(frame.load(), frame.name)
