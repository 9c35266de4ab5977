"""Runs a package's frame on this machine, and holds the result to the stored one."""

import os
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .._files import Error
from .._plugin import EXECUTION_PROVIDER
from .archive import opened
from .manifest import Manifest, Sample

DEFAULT_RUNS = 20
MAX_THREADS = 1024
# For outputs behind a node on the CPU provider. Its last bit can move a code of the next subgraph by a step.
_LEAST_DB, _LEAST_AGREEMENT = 20, 0.99


@dataclass(frozen=True)
class Verification:
    subgraphs: int  # all of them gave the same bits
    cpu_nodes: int
    inexact_outputs: list[str]  # close, but not the same, because of those nodes
    threads: int
    runs: int
    median_ms: float
    least_ms: float


def verify(
    package: str | os.PathLike[str],
    *,
    runs: int = DEFAULT_RUNS,
    threads: int = 0,
    custom_op_libraries: Sequence[str | os.PathLike[str]] = (),
) -> Verification:
    """Raises `Error` if the package is damaged, or if this machine gives other results than the one that made it."""
    if runs < 1 or not 0 <= threads <= MAX_THREADS:
        raise Error(f"runs must be at least 1 and threads 0 to {MAX_THREADS}, but they are {runs} and {threads}")
    settings = ort.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, threads
    with opened(Path(package)) as (folder, contents), _failures_of(package):
        for library in custom_op_libraries:
            settings.register_custom_ops_library(str(Path(library).resolve()))
        if contents.subgraphs_alone:
            _Trial(folder, contents.subgraphs_alone, settings).check(contents, exact=True)
        trial = _Trial(folder, contents.sample, settings)
        inexact = trial.check(contents, exact=not contents.cpu_nodes)
        times = [_milliseconds(trial.run) for _ in range(runs)]
    cores = threads or os.cpu_count() or 1
    return Verification(
        contents.subgraphs, contents.cpu_nodes, inexact, cores, runs, statistics.median(times), min(times)
    )


def summary(result: Verification) -> list[str]:
    if result.inexact_outputs:
        names = ", ".join(map(repr, result.inexact_outputs))
        verdict = (
            f"Every offloaded subgraph gives the same bits. Nodes on ONNX Runtime's CPU provider ({result.cpu_nodes}) "
            f"round differently here, so these outputs are close but not the same: {names}."
        )
    else:
        verdict = "Every output has the same bits as when the package was made."
    method = f"runs: {result.runs}, threads: {result.threads}"
    timing = (
        f"One frame takes {result.median_ms:.3f} ms as the median, and {result.least_ms:.3f} ms at least ({method})."
    )
    return [verdict, *([] if result.subgraphs else ["Nothing is offloaded: the model runs in float."]), timing]


class _Trial:
    def __init__(self, folder: Path, sample: Sample, settings: Any) -> None:
        self._feed = {name: _array(folder, file) for name, file in sample.inputs.items()}
        self._expected = {name: _array(folder, file) for name, file in sample.outputs.items()}
        # No option comes from the package or from its model, since some name files to write.
        options = {"artifacts_folder": str(folder / sample.artifacts), "on_out_of_range": "ignore"}
        providers = [(EXECUTION_PROVIDER, options), ("CPUExecutionProvider", {})]
        self._session = ort.InferenceSession(
            folder / sample.model, settings, providers, enable_fallback=False, read_config_from_model=False
        )
        self._quiet = ort.RunOptions()
        self._quiet.log_severity_level = 4

    def run(self) -> list[Any]:
        return self._session.run(list(self._expected), self._feed, self._quiet)

    def check(self, contents: Manifest, exact: bool) -> list[str]:
        """Returns the outputs that are only close."""
        results, inexact = self.run(), []
        ran = sum(key.endswith("_proc_end") for key in self._session.get_TI_benchmark_data())
        if ran != contents.subgraphs:
            raise Error(f"{ran} subgraphs were offloaded, and not {contents.subgraphs}")
        for (name, expected), actual in zip(self._expected.items(), map(np.asarray, results), strict=True):
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                difference = f"is {actual.dtype} {list(actual.shape)} and not {expected.dtype} {list(expected.shape)}"
            elif actual.tobytes() == expected.tobytes():
                continue
            elif not exact and _is_close(expected, actual):
                inexact.append(name)
                continue
            else:
                count = np.any(_bytes_of(expected) != _bytes_of(actual), axis=1).sum()
                difference = f"differs in {count} of its {expected.size} values"
            cause = (
                f"The engine must give the same bits everywhere: please report this (packed by {contents.version})"
                if exact
                else "The subgraphs give the same bits, so the cause is among the nodes on ONNX Runtime's CPU provider"
            )
            raise Error(f"the output {name!r} {difference}. {cause}")
        return inexact


def _array(folder: Path, name: str) -> np.ndarray:
    with (folder / name).open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise Error(f"its file {name!r} holds no numbers")
    return array


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, -1)


@np.errstate(all="ignore")
def _is_close(expected: np.ndarray, actual: np.ndarray) -> bool:
    if expected.dtype.kind != "f":
        return bool(np.mean(expected == actual) >= _LEAST_AGREEMENT)
    finite = np.isfinite(expected)
    signal = expected[finite].astype(np.float64)
    noise = np.sum((signal - actual[finite]) ** 2)
    same_rest = np.array_equal(expected[~finite], actual[~finite], equal_nan=True)
    return same_rest and bool(noise * 10 ** (_LEAST_DB / 10) <= np.sum(signal**2))


def _milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


@contextmanager
def _failures_of(package: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's have no common base, and NumPy has several for a damaged file
        message = re.sub(r"(?s)^\[ONNXRuntimeError\] : \d+ : \w+ : (.*Status Message: )?", "", str(error)).strip()
        raise Error(f"{package} fails: {message or type(error).__name__}") from error
