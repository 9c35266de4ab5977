"""Puts the execution provider in front of those that a program asks for, for each model that has artifacts."""

import fcntl
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime as ort

from .opening import EXECUTION_PROVIDER, Opening, intercept, warn
from .store import find_folder, options_for, why_in_float

_LIBRARY = Path(__file__).resolve().parents[1] / "libtidl_ep_provider.so"
_OLDEST_ONNXRUNTIME = 1, 25

_registering = threading.Lock()
_told: set[str] = set()


def notice_board() -> list[Any]:
    """The path and identity of a nameless file that lasts as long as this process, also across `exec`."""
    with suppress(OSError), tempfile.TemporaryFile() as file:
        os.set_inheritable(descriptor := os.dup(file.fileno()), True)
        return [f"/proc/{os.getpid()}/fd/{descriptor}", *_identity(descriptor)]
    return []  # nowhere is writable


def _identity(file: str | int) -> list[int]:
    status = os.stat(file)  # noqa: PTH116
    return [status.st_dev, status.st_ino]


def accelerate_sessions(folder: str, options: Mapping[str, str], notices: list[Any]) -> None:
    if tuple(map(int, re.findall(r"\d+", ort.__version__)[:2])) < _OLDEST_ONNXRUNTIME:
        raise ImportError(f"its onnxruntime {ort.__version__} is too old; run: pip install --upgrade onnxruntime")

    def open_session(session: Any, opening: Opening) -> None:
        try:
            key = opening.key
        except OSError:  # ONNX Runtime's own error is the one that the program expects
            return opening.create(opening.providers)
        artifacts = find_folder(Path(folder), key)
        reason = why_in_float(artifacts) if artifacts else "calibration did not see this model, or not with this set-up"
        if reason:
            opening.create(opening.providers)
            if _is_news(key, notices):
                warn(f"{opening.path} has no artifacts in {folder}, so it runs as before: {reason}")
        else:
            _create(opening, {**options_for(opening.path, options), "artifacts_folder": str(artifacts)})
            session._tidl_ep_accelerated = True

    intercept(open_session)


def _create(opening: Opening, options: dict[str, str]) -> None:
    with _registering:
        if all(device.ep_name != EXECUTION_PROVIDER for device in ort.get_ep_devices()):
            # Under the name that `import tidl_ep` uses, which keeps device policies away from the providers.
            ort.register_execution_provider_library("tidl_ep.providers", str(_LIBRARY))
    settings = opening.settings
    if settings.has_providers():
        warnings.filterwarnings("ignore", "Specified 'providers'/'provider_options'")
    # ONNX Runtime cannot save a graph with compiled nodes, so a float session writes the file that the program wants.
    if saved_graph := settings.optimized_model_filepath:
        opening.create(opening.providers)
        settings.optimized_model_filepath = ""
    try:
        opening.create([(EXECUTION_PROVIDER, options), *opening.providers])
    finally:
        if saved_graph:
            settings.optimized_model_filepath = saved_graph


def _is_news(key: str, notices: list[Any]) -> bool:
    """To all of the program's processes or, if the first has gone or closed the file, at least to this one."""
    if key in _told:
        return False
    _told.add(key)
    with suppress(OSError):
        if notices and _identity(notices[0]) == notices[1:]:
            with Path(notices[0]).open("r+") as board:
                fcntl.lockf(board, fcntl.LOCK_EX)
                if key in board.read().split():
                    return False
                board.write(f"{key}\n")
    return True
