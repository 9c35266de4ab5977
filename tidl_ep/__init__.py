"""Run ONNX vision networks in fixed point, as a plugin of stock ONNX Runtime.

Importing the package registers TIDLCompilationProvider and TIDLExecutionProvider.
"""

import typing as _typing

from . import _bridge, _files, _plugin

if _typing.TYPE_CHECKING:
    from ._tools.api import *  # noqa: F403

__version__ = _bridge.VERSION
_TOOLS = (
    *("check", "compile", "run", "compare", "bench", "inspect", "convert", "import_config", "write_report"),
    *("calibrate", "package", "verify", "Calibration", "Package", "Verification"),
    *("Preprocessing", "Runtime", "Error"),
    *("export", "Export"),
    *("evaluate", "Evaluation", "Scoring"),
    *("Placement", "Compilation", "Comparison", "Benchmark", "Inspection", "Conversion", "Import"),
)


def get_library_path() -> str:
    """The plugin library, for ONNX Runtime's RegisterExecutionProviderLibrary in any language."""
    return str(_bridge.LIBRARY)


def get_ep_name() -> str:
    """The provider that runs compiled models."""
    return _plugin.EXECUTION_PROVIDER


def get_ep_names() -> list[str]:
    return [_plugin.EXECUTION_PROVIDER, _plugin.COMPILATION_PROVIDER]


def out_of_range(session: _typing.Any) -> dict[str, int]:
    """For each tensor, in how many of the session's runs so far it was the first to leave its calibrated range."""
    reply = _bridge.ask(session, "out_of_range")
    return dict(zip(reply.get("names", ()), map(int, reply.get("counts", ())), strict=True))


def finish_calibration(session: _typing.Any) -> None:
    """Write the artifacts of a compilation session now, from the frames that it has had. A second call does nothing."""
    if _plugin.COMPILATION_PROVIDER not in session.get_providers():
        raise _files.Error(f"only a session with {_plugin.COMPILATION_PROVIDER} has a calibration to finish")
    _bridge.ask(session, "finish")


if not _typing.TYPE_CHECKING:  # for a type checker, __getattr__ would make any misspelt name valid
    __all__ = ["__version__", "get_ep_name", "get_ep_names", "get_library_path", "out_of_range", *_TOOLS]
    __all__ += ["finish_calibration"]

    def __getattr__(name: str) -> object:
        """The tools need packages that inference does not, so they are loaded when first used."""
        if name not in _TOOLS:
            raise AttributeError(f"module 'tidl_ep' has no attribute '{name}'")
        if name == "Error":
            return _files.Error
        if name in ("verify", "Verification"):  # they run on a board
            from ._packages import verification

            return getattr(verification, name)
        from ._tools import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *_TOOLS]


_plugin.register()
