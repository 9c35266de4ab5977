"""`InferenceSession.get_TI_benchmark_data`, the one method that TI's build of ONNX Runtime adds."""

import functools
import time
import warnings
from typing import Any

import onnxruntime as ort

from . import _bridge


def benchmark_data(session: Any) -> dict[str, int]:
    """Timestamps of the session's latest run, in nanoseconds on the clock of `time.monotonic_ns`."""
    start, end, *stamps = map(int, _bridge.ask(session, "timings").get("times") or _times_without_provider(session))
    data = {"ts:run_start": start, "ts:run_end": end}
    for index in range(len(stamps) // 3):
        entered, ready, left = stamps[3 * index : 3 * index + 3]
        # Results are written in place, so copying them out takes no time.
        for stage, span in {"copy_in": (entered, ready), "proc": (ready, left), "copy_out": (left, left)}.items():
            data[f"ts:subgraph_{index}_{stage}_start"], data[f"ts:subgraph_{index}_{stage}_end"] = span
    return data | dict.fromkeys(["ddr:read_start", "ddr:read_end", "ddr:write_start", "ddr:write_end"], 0)


def time_every_session() -> None:
    """Wrap `InferenceSession.run`, so that sessions without our providers have timings too."""
    run = ort.InferenceSession.run

    @functools.wraps(run)
    def timed_run(self: Any, *arguments: Any, **keywords: Any) -> Any:
        start = time.monotonic_ns()
        results = run(self, *arguments, **keywords)
        self._tidl_ep_times = start, time.monotonic_ns()
        return results

    ort.InferenceSession.run = timed_run
    ort.InferenceSession._tidl_ep_times = 0, 0


def _times_without_provider(session: Any) -> tuple[int, int]:
    if not hasattr(session, "_tidl_ep_times"):
        session._tidl_ep_times = 0, 0
        warnings.warn(
            "this session has no TIDL provider, so get_TI_benchmark_data() returns zeros; "
            "`python -m tidl_ep SCRIPT` times such sessions too",
            stacklevel=3,
        )
    return session._tidl_ep_times
