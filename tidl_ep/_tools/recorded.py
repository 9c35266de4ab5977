"""Compiles and times a model as a program opened it, on the frames that the program fed it."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

from .._compiler.session import Steering, steered
from .._compiler.write.record import Record
from .._data.frames import Feed
from .._files import Error
from .._launch.spool import Spool
from .._plugin import COMPILATION_PROVIDER, EXECUTION_PROVIDER
from .._sampling import evenly_spaced
from .sessions import MAX_THREADS, Runtime, Session, open_artifacts, plain_errors, session_options
from .workflow import FRAMES_OPTION

_TIMED_FRAMES = 4
_ROUNDS, _MOST_ROUNDS = 3, 8
_LEAST_SECONDS = 0.005  # for which a frame is repeated in a round
_SETTLING_SECONDS = 0.05  # for the other session's threads to stop spinning


class RecordedModel:
    def __init__(self, spool: Spool, most_frames: int) -> None:
        self._facts = spool.facts
        self._model = spool.folder / self._facts.file
        self._float = Session(self._model, self._settings())
        self._feeds: list[Feed] = []
        refusal = Error("it was fed nothing that ONNX Runtime accepts")
        for feed in spool.frames(most_frames):
            try:
                self._float.run(feed)
                self._feeds.append(feed)
            except (Error, ValueError) as error:  # it failed in the program too
                refusal = Error(f"every recorded run fails: {error}")
        if not self._feeds:
            raise refusal

    def compile(self, folder: Path, options: Mapping[str, str]) -> Record:
        given = {**options, "artifacts_folder": folder, FRAMES_OPTION: len(self._feeds) + 1}
        with steered(Steering(libraries=self._facts.libraries)):
            session = Session(self._model, self._settings(), COMPILATION_PROVIDER, **given)
        usable, refusals = [], []
        for feed in self._feeds:
            try:
                session.run(feed)
                usable.append(feed)
            except Error as error:
                if "NaN" not in str(error):  # a warm-up on memory that was never written has those
                    raise
                refusals.append(error)
        if not usable:
            raise refusals[0]
        self._feeds = usable
        session.finish_calibration()
        return open_artifacts(folder).record

    def speedup(self, folder: Path, wanted: float) -> float:
        """With the program's threads. The sessions take turns, to meet the same load.

        A figure below the `wanted` one is measured for longer, since a busy moment must not leave a model in float.
        """
        options = {"artifacts_folder": folder, "on_out_of_range": "ignore"}
        sessions = self._float, Session(self._model, self._settings(), EXECUTION_PROVIDER, **options)
        feeds = evenly_spaced(self._feeds, _TIMED_FRAMES)
        least = [[math.inf] * len(feeds) for _ in sessions]
        for done in range(_MOST_ROUNDS):
            if done >= _ROUNDS and sum(least[0]) >= wanted * sum(least[1]):
                break
            for session, times in zip(sessions, least, strict=True):
                time.sleep(0 if self._facts.threads == 1 else _SETTLING_SECONDS)
                times[:] = map(min, times, [_least_seconds(session, feed) for feed in feeds])
        return sum(least[0]) / sum(least[1])

    def _settings(self) -> Any:
        facts = self._facts
        settings = session_options(Runtime(min(max(facts.threads, 0), MAX_THREADS)))
        settings.graph_optimization_level = ort.GraphOptimizationLevel(facts.optimization_level)
        with plain_errors():
            for library in facts.libraries:
                settings.register_custom_ops_library(library)
            for method, arguments in facts.calls:
                getattr(settings, method)(*arguments)
        return settings


def _least_seconds(session: Session, feed: Feed) -> float:
    times: list[float] = []
    while sum(times) < _LEAST_SECONDS:
        start = time.perf_counter()
        session.run(feed)
        times.append(time.perf_counter() - start)
    return min(times)
