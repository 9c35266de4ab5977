"""`python -m tidl_ep SCRIPT ARGS` runs a script that was written for TI's build of ONNX Runtime, unchanged."""

import os
import runpy
import sys
from pathlib import Path

from ._timings import time_every_session

USAGE = "usage: python -m tidl_ep SCRIPT [ARGS...]\nThe tools are a command of their own: tidl-ep --help"


def main() -> None:
    del sys.argv[0]
    if sys.argv[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    if not sys.argv:
        sys.exit(USAGE)
    script = Path(sys.argv[0])
    if not script.is_file():
        sys.exit(f"there is no script '{script}'\n{USAGE}")
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    # TI's examples stop without these two, which only select TI's binaries.
    os.environ.setdefault("TIDL_TOOLS_PATH", str(Path(__file__).parent))
    os.environ.setdefault("SOC", "am68a")
    time_every_session()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
