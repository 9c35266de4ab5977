"""Waits for a Python to import ONNX Runtime. Each child loads this: it is light, and runs on 3.8."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from importlib.machinery import ModuleSpec
    from typing import Any

# The variables that say what to do. The first two hold JSON, and exclude each other.
RECORD, ACCELERATE, IMITATE_TI = "TIDL_EP_RECORD", "TIDL_EP_ACCELERATE", "TIDL_EP_IMITATE_TI"

_FOLDER = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
_STARTUP, PACKAGE = f"{_FOLDER}/startup", _FOLDER.rpartition("/")[0]


def watched(environment: Mapping[str, str], tasks: Mapping[str, str]) -> dict[str, str]:
    """The environment in which a Python carries out these tasks."""
    result = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    if RECORD in tasks or ACCELERATE in tasks:
        result = {name: value for name, value in result.items() if name not in (RECORD, ACCELERATE)}
    paths = result["PYTHONPATH"].split(os.pathsep) if result.get("PYTHONPATH") else []
    return {**result, **tasks, "PYTHONPATH": os.pathsep.join([_STARTUP, *(path for path in paths if path != _STARTUP)])}


def start() -> None:
    tasks = {name: os.environ[name] for name in (RECORD, ACCELERATE, IMITATE_TI) if name in os.environ}
    if tasks:
        _after_import("onnxruntime", lambda _: _carry_out(tasks))
        pass_on(tasks)


def pass_on(tasks: Mapping[str, str]) -> None:
    """Also to the children for which the program makes an environment of its own."""

    def patch(subprocess: Any) -> None:
        from functools import wraps

        original = subprocess.Popen.__init__

        @wraps(original)
        def start_child(self: object, *arguments: Any, **keywords: Any) -> None:
            given = keywords.get("env")
            if given is not None and not any(name in given for name in (RECORD, ACCELERATE, IMITATE_TI)):
                keywords["env"] = watched(given, tasks)
            elif given is not None:
                keywords["env"] = watched(given, {})
            elif not os.environ.get("PYTHONPATH", "").startswith(_STARTUP):
                keywords["env"] = watched(os.environ, tasks)
            original(self, *arguments, **keywords)

        subprocess.Popen.__init__ = start_child

    _after_import("subprocess", patch)


def _carry_out(tasks: Mapping[str, str]) -> None:
    try:
        import json

        if IMITATE_TI in tasks:
            _imitate_ti()
        if RECORD in tasks:
            from .recording import record_sessions

            record_sessions(**json.loads(tasks[RECORD]))
        if ACCELERATE in tasks:
            from .acceleration import accelerate_sessions

            accelerate_sessions(**json.loads(tasks[ACCELERATE]))
    except Exception as error:  # the program's own import must not fail for it
        print(f"tidl-ep: warning: the sessions of {sys.executable} are out of reach: {error}", file=sys.stderr)


def _imitate_ti() -> None:
    from importlib import import_module, util

    if "tidl_ep" not in sys.modules:
        spec = util.spec_from_file_location("tidl_ep", f"{PACKAGE}/__init__.py")
        assert spec and spec.loader
        module = sys.modules["tidl_ep"] = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules["tidl_ep"]
            raise
    import_module("tidl_ep._timings").time_every_session()


def _after_import(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action, self._done = name, action, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._done:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None or isinstance(spec.loader, type):  # a class loads many modules
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            if module.__name__ == name and not self._done:
                self._done = True
                self._action(module)

        spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
