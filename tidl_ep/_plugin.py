"""Registers the two providers with ONNX Runtime."""

import re
from collections.abc import Sequence
from typing import Any

import onnxruntime as ort

from . import _bridge
from ._timings import benchmark_data

EXECUTION_PROVIDER, COMPILATION_PROVIDER = "TIDLExecutionProvider", "TIDLCompilationProvider"

_REGISTRATION = "tidl_ep.providers"  # under this name the library offers both
_OLDEST_ONNXRUNTIME = 1, 25  # earlier ones do not find a plugin by its name, and fall back to the CPU


def register() -> None:
    if tuple(map(int, re.findall(r"\d+", ort.__version__)[:2])) < _OLDEST_ONNXRUNTIME:
        oldest = ".".join(map(str, _OLDEST_ONNXRUNTIME))
        raise ImportError(
            f"tidl_ep needs onnxruntime {oldest} or later, but {ort.__version__} is installed; "
            "run: pip install --upgrade onnxruntime"
        )
    if all(device.ep_name != COMPILATION_PROVIDER for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(_REGISTRATION, str(_bridge.LIBRARY))
    _bridge.serve(_compile)
    ort.InferenceSession.get_TI_benchmark_data = benchmark_data


def _compile(session: int, verb: str, arguments: list[Any], log: _bridge.Log) -> Sequence[_bridge.Argument]:
    try:
        from ._compiler.session import respond  # only now, since a target need not have its dependencies
    except ModuleNotFoundError as error:
        raise ImportError(f"compiling needs the package {error.name}; install tidl-ep with its dependencies") from error
    return respond(session, verb, arguments, log)
