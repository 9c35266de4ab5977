"""`python -m tidl_ep SCRIPT ARGS` runs a program that was written for TI's build of ONNX Runtime, unchanged."""

import os
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

from ._launch import watching
from ._timings import time_every_session

USAGE = (
    "usage: python -m tidl_ep SCRIPT [ARGS...]\n"
    "       python -m tidl_ep -m MODULE [ARGS...]\n"
    "The tools are a command of their own: tidl-ep --help"
)


def main() -> None:
    del sys.argv[0]
    if sys.argv[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv in ([], ["-m"]):
        sys.exit(USAGE)
    _imitate_ti()
    if sys.argv[0] == "-m":
        del sys.argv[0]
        _run_module(sys.argv[0])
    else:
        _run_script(Path(sys.argv[0]))


def _imitate_ti() -> None:
    # TI's programs stop without these, which only select TI's binaries.
    os.environ.setdefault("TIDL_TOOLS_PATH", watching.PACKAGE)
    os.environ.setdefault("LD_LIBRARY_PATH", watching.PACKAGE)
    os.environ.setdefault("SOC", "am68a")
    tasks = {watching.IMITATE_TI: "1"}
    os.environ.update(watching.watched(os.environ, tasks))
    watching.pass_on(tasks)
    time_every_session()


def _run_module(name: str) -> None:
    if not name.partition(".")[0] or not find_spec(name.partition(".")[0]):
        sys.exit(f"there is no module '{name}'\n{USAGE}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(script: Path) -> None:
    if not script.is_file():
        sys.exit(f"there is no script '{script}'\n{USAGE}")
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
