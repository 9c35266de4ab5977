"""The tools' part of the package's public names."""

from .._data.images import Preprocessing
from .._files import Error
from .._packages.verification import Verification, verify
from .commands.bench import Benchmark, bench
from .commands.calibrate import Calibration, calibrate
from .commands.check import Placement, check
from .commands.compare import Comparison, compare
from .commands.compile import Compilation, compile
from .commands.convert import Conversion, convert
from .commands.evaluate import Evaluation, evaluate
from .commands.export import Export, export
from .commands.import_config import Import, import_config
from .commands.inspect import Inspection, inspect
from .commands.package import Package, package
from .commands.run import run
from .evaluation.grader import Scoring
from .report.page import write_report
from .sessions import Runtime

__all__ = [
    "Benchmark",
    "Calibration",
    "Comparison",
    "Compilation",
    "Conversion",
    "Error",
    "Evaluation",
    "Export",
    "Import",
    "Inspection",
    "Package",
    "Placement",
    "Preprocessing",
    "Runtime",
    "Scoring",
    "Verification",
    "bench",
    "calibrate",
    "check",
    "compare",
    "compile",
    "convert",
    "evaluate",
    "export",
    "import_config",
    "inspect",
    "package",
    "run",
    "verify",
    "write_report",
]
