"""Top-1 and top-5 accuracy."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.special import softmax

from ..._data.images import Fit
from ..._data.labels.matching import Key
from .metric import CONFIDENCE, Drawing, Metric

_KEPT = 5


class Ranking(NamedTuple):
    classes: list[int]  # the best first
    probabilities: list[float]


class TopK(Metric[Ranking, bytearray]):
    """The tally has the truth's place in each ranking."""

    @property
    def names(self) -> Sequence[str]:
        return [f"top-{k}" for k in self._depths]

    @property
    def _depths(self) -> list[int]:
        return [1, _KEPT] if (self.classes or 0) > _KEPT else [1]

    def answer(self, result: np.ndarray, fit: Fit) -> Ranking:
        if result.ndim == 0:
            return Ranking([int(result)], [1.0])
        first = self.numbering.first if self.numbering else 0
        scores = np.nan_to_num(result.astype(np.float64), nan=-1e30, posinf=1e30, neginf=-1e30)
        best = first + np.argsort(-scores[first:], kind="stable")[:_KEPT]
        is_distribution = scores.min() > -0.01 and abs(scores.sum() - 1) < 0.1
        return Ranking(best.tolist(), (scores if is_distribution else softmax(scores))[best].tolist())

    def truth(self, label: Key, fit: Fit) -> int:
        assert self.numbering is not None
        return self.numbering.classes[label]

    def as_truth(self, answer: Ranking) -> int:
        return answer.classes[0]

    def new_tally(self) -> bytearray:
        return bytearray()

    def add(self, tally: bytearray, truth: int, answer: Ranking) -> None:
        tally.append(answer.classes.index(truth) if truth in answer.classes else _KEPT)

    def scores(self, tally: bytearray) -> np.ndarray:
        return 100 * self._hits(tally).mean(0)

    def intervals(self, before: bytearray, after: bytearray) -> np.ndarray:
        """Agresti and Min's, for matched pairs. A bootstrap would claim certainty where no answer happens to change."""
        old, new, count = self._hits(before), self._hits(after), len(before) + 2
        gained, lost = (new & ~old).sum(0) + 0.5, (old & ~new).sum(0) + 0.5
        spread = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * np.sqrt(gained + lost - (gained - lost) ** 2 / count)
        return 100 * np.column_stack([gained - lost - spread, gained - lost + spread]) / count

    def change(self, before: Ranking, after: Ranking) -> float:
        """Another first class counts 1, and a shift in the probability of float's counts as much as it is."""
        now = dict(zip(*after, strict=True)).get(before.classes[0], 0.0)
        return (before.classes[0] != after.classes[0]) + abs(before.probabilities[0] - now)

    def drawn(self, answer: Ranking, fit: Fit, image: Image.Image | None) -> Drawing:
        best = list(zip(*answer, strict=True))[:3]
        return Drawing(image, "; ".join(f"{self.name_of(number)} ({share:.0%})" for number, share in best))

    def pairs(self, label: Any, answer: Ranking, fit: Fit) -> Iterator[tuple[Key, int]]:
        yield label, answer.classes[0]

    def _hits(self, tally: bytearray) -> np.ndarray:
        return np.array(tally)[:, None] < self._depths
