"""Opens ONNX Runtime sessions for the tools, and words their failures."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime as ort
from rich import progress
from rich.console import Console

from .. import _engine
from .._compiler.options import Options
from .._compiler.write.artifacts import Artifacts, read_artifacts
from .._compiler.write.context_nodes import read_context_model
from .._data.frames import Feed
from .._files import Error
from .._importers.formats import converted
from .._plugin import EXECUTION_PROVIDER

MAX_THREADS = 1024
_CPU = "CPUExecutionProvider"

FilePath = str | os.PathLike[str]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Runtime:
    """How sessions are set up: the threads (0 is one for each core), and libraries of custom operators to load."""

    threads: int = 0
    custom_op_libraries: Sequence[FilePath] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.threads <= MAX_THREADS:
            raise Error(f"threads must be 0 to {MAX_THREADS}, but is {self.threads}")
        if isinstance(self.custom_op_libraries, str | os.PathLike):
            raise Error("custom_op_libraries takes a list of paths, not one path")


@contextmanager
def plain_errors(subject: object = "") -> Iterator[None]:
    """Turn the engine's and ONNX Runtime's exceptions, which share no base class, into ours."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, _engine.Error | RuntimeError) and "onnxruntime" not in type(error).__module__:
            raise
        message = re.sub(r"(?s)^\[ONNXRuntimeError\] : \d+ : \w+ : (.*Status Message: )?", "", str(error)).strip()
        raise Error(f"{subject}: {message}" if subject else message) from error


def session_options(runtime: Runtime, in_turn: bool = False) -> Any:
    """A session that works `in_turn` with others must not keep the cores busy while it waits for its next run."""
    settings = ort.SessionOptions()
    if in_turn:
        settings.add_session_config_entry("session.force_spinning_stop", "1")
    settings.log_severity_level = 3  # ONNX Runtime's warnings about a model would come once for each session
    settings.intra_op_num_threads = runtime.threads
    for library in runtime.custom_op_libraries:
        with plain_errors():
            settings.register_custom_ops_library(str(Path(library).resolve()))
    return settings


class Session:
    def __init__(self, model: FilePath | bytes, settings: Any, provider: str = _CPU, /, **options: object) -> None:
        providers = {provider: {key: str(value) for key, value in options.items()}, _CPU: {}}
        source = model if isinstance(model, bytes) else converted(Path(model)) or os.fspath(model)
        self._quiet = ort.RunOptions()
        self._quiet.log_severity_level = 4  # an error is raised, so it need not be logged as well
        with plain_errors():
            self._session = ort.InferenceSession(source, settings, list(providers.items()), enable_fallback=False)
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]

    def settle(self) -> None:
        """Make a TIDL provider decide now what it might leave until the first run."""
        with plain_errors():
            self._session.set_ep_dynamic_options({"tidl_ep.settle": "1"})

    def finish_calibration(self) -> None:
        with plain_errors():
            self._session.set_ep_dynamic_options({"tidl_ep.finish": "1"})

    def run(self, feed: Feed, frame_name: str = "") -> dict[str, np.ndarray]:
        with plain_errors(frame_name):
            return dict(zip(self.output_names, self._session.run(None, feed, self._quiet), strict=True))


def offloaded_session(
    model: FilePath, artifacts: FilePath, runtime: Runtime, in_turn: bool = False, /, **options: object
) -> Session:
    """`artifacts` is a folder, or an EPContext model, which then takes the place of `model`."""
    options["artifacts_folder"] = os.fspath(artifacts)
    source = artifacts if Path(artifacts).is_file() else model
    return Session(source, session_options(runtime, in_turn), EXECUTION_PROVIDER, **options)


def open_artifacts(folder: FilePath) -> Artifacts:
    with plain_errors():
        return read_context_model(Path(folder)) if Path(folder).is_file() else read_artifacts(Path(folder))


def with_progress(items: Sequence[Item], activity: str) -> Iterable[Item]:
    """Shows a bar on a terminal, and nothing elsewhere."""
    console = Console(stderr=True)
    return progress.track(items, activity, console=console, transient=True) if console.is_terminal else items


def canonical_options(options: Mapping[str, object] | None) -> dict[str, str]:
    """The options as text, after checking them, so that a bad one is reported before any long work."""
    texts = {key: str(value) for key, value in (options or {}).items()}
    with plain_errors():
        Options.parse(texts)
    return texts
