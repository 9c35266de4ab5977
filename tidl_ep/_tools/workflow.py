"""Compiling and running: what a TI script does with the two providers."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._compiler.session import Steering, steered
from .._compiler.target.score import ScoreTarget
from .._compiler.write.record import Record
from .._data.cameras import NODE_MARK, Camera
from .._data.frames import Data, Frame, find_frames
from .._data.images import Preprocessing, changed_fields
from .._data.inputs import Input, model_inputs
from .._files import Error, write_file
from .._importers.camera_input import with_camera_input
from .._importers.formats import read_model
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

# A whole rule, or only the fields that are to differ from those stored with the artifacts.
Images = Preprocessing | Mapping[str, Any] | None


def inputs_of(model: FilePath) -> list[Input]:
    return model_inputs(read_model(Path(model), weights=False))


def image_rule(images: Images, artifacts: FilePath | None = None) -> Preprocessing:
    if isinstance(images, Preprocessing):
        return images
    stored = {} if artifacts is None else open_artifacts(artifacts).record.images
    return Preprocessing(**{**stored, **(images or {})})


def frames_for(model: FilePath, data: Data, images: Images, artifacts: FilePath | None = None) -> list[Frame]:
    inputs = inputs_of(model)
    nodes = [] if artifacts is None or any(x.intake for x in inputs) else open_artifacts(artifacts).record.nodes
    if any(NODE_MARK in node.name for node in nodes):
        raise Error(f"{artifacts} is for the model that --input-format wrote, NAME.FORMAT.onnx; give that, not {model}")
    return find_frames(data, inputs, image_rule(images, artifacts), stored=not images)


@contextmanager
def camera_model(model: FilePath, camera: Camera, images: Preprocessing, path: Path) -> Iterator[Path]:
    """A draft to compile. It goes to `path` afterwards, so that an earlier model stays as long as its artifacts do."""
    content = with_camera_input(read_model(Path(model)), camera, images).SerializeToString()
    with tempfile.TemporaryDirectory() as scratch:
        write_file(draft := Path(scratch, path.name), content)
        yield draft
    write_file(path, content)


def compile_frames(
    model: FilePath,
    frames: Sequence[Frame],
    folder: Path,
    options: Mapping[str, object],
    runtime: Runtime,
    score: ScoreTarget | None = None,
    images: Preprocessing = Preprocessing(),
) -> Record:
    # A damaged image is found before the folder is touched.
    feeds = [frame.load() for frame in with_progress(frames, "reading")]
    settings = {**options, "artifacts_folder": folder, FRAMES_OPTION: len(feeds)}
    libraries = [str(Path(library).resolve()) for library in runtime.custom_op_libraries]
    stored = changed_fields(images) if any(frame.pictures for frame in frames) else {}
    with steered(Steering(libraries=libraries, score=score, images=stored)):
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
