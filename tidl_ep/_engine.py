"""Stands in for the bindings on a Python that the wheel has none for. Otherwise Python prefers the native module."""

import sys
from pathlib import Path

_present = ", ".join(sorted(path.name.split(".")[1] for path in Path(__file__).parent.glob("_engine.*.so")))
raise ImportError(
    f"this build of tidl-ep has no compiler for Python {sys.version_info.major}.{sys.version_info.minor}{sys.abiflags} "
    f"(it has: {_present or 'none'}), though it runs compiled models; use such a Python, or build with `pip install .`"
)
