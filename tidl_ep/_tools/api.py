"""The tools' part of the package's public names."""

from .._files import Error
from .._importers.images import Preprocessing
from .benchmark import Benchmark, bench
from .comparison import Comparison, compare
from .importing import Import, import_config
from .inspection import Inspection, inspect
from .placement import Placement, check
from .report import write_report
from .sessions import Runtime
from .workflow import Compilation, compile, run

__all__ = [
    "Benchmark",
    "Comparison",
    "Compilation",
    "Error",
    "Import",
    "Inspection",
    "Placement",
    "Preprocessing",
    "Runtime",
    "bench",
    "check",
    "compare",
    "compile",
    "import_config",
    "inspect",
    "run",
    "write_report",
]
