"""A user's own metric as the target."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..calibrate.recording import Recording
from ..calibrate.replay import Engine, Replay
from ..calibrate.subgraph import Feed

LONGEST_STRIDE_DB = 6.0  # a score says little of how far the target is


@dataclass(frozen=True)
class ScoreTarget:
    score: Callable[[Iterable[dict[str, Any]]], float]  # gets each frame's outputs in turn; higher is better
    max_loss: float
    feeds: Callable[[], Iterable[Feed]]  # the model's inputs, for every frame that is scored


class Scorer:
    def __init__(self, recording: Recording, target: ScoreTarget) -> None:
        self._target, outputs = target, recording.graph.outputs
        self._replay = recording.replay(outputs, from_inputs=True)
        self.in_float = self._score(recording.replay(outputs, offloads=False, from_inputs=True), ())

    def score(self, engines: Sequence[Engine]) -> float:
        return self._score(self._replay, engines)

    def shortfall(self, score: float) -> float:
        """In dB, as if the loss were noise."""
        loss, allowed = self.in_float - score, self._target.max_loss
        ratio = 10 * (math.log10(loss) - math.log10(allowed)) if loss > 0 and allowed > 0 else math.inf
        stride = min(abs(ratio), LONGEST_STRIDE_DB)
        return -stride if loss <= allowed else max(stride, 0.1)

    def _score(self, replay: Replay, engines: Sequence[Engine]) -> float:
        return self._target.score(replay.run(feed, engines) for feed in self._target.feeds())
