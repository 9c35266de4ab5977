"""What a kind of score must provide, and the bootstrap that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from ..._data.images import Fit
from ..._data.labels.matching import Key
from .numbering import Numbering

CONFIDENCE = 0.95
GROUPS = 1024  # beyond so many images, neighbours in this cycle are resampled together, which bounds the memory
_RESAMPLES = 1000

Answer = TypeVar("Answer")
Tally = TypeVar("Tally")


class Drawing(NamedTuple):
    image: Image.Image | None
    caption: str


@dataclass
class Metric(ABC, Generic[Answer, Tally]):
    """Scores are points out of 100. The first is the one that a gate or a target looks at."""

    classes: int | None
    class_names: Mapping[int, str]
    numbering: Numbering | None = None

    @property
    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def answer(self, result: Any, fit: Fit) -> Answer:
        """From what a Reading gives."""

    @abstractmethod
    def truth(self, label: Any, fit: Fit) -> Any: ...

    @abstractmethod
    def as_truth(self, answer: Answer) -> Any: ...

    @abstractmethod
    def new_tally(self) -> Tally: ...

    @abstractmethod
    def add(self, tally: Tally, truth: Any, answer: Answer) -> None: ...

    @abstractmethod
    def scores(self, tally: Tally) -> np.ndarray: ...

    @abstractmethod
    def intervals(self, before: Tally, after: Tally) -> np.ndarray:
        """For each score, the ends of the confidence interval of `after` less `before`. Both saw the same images."""

    @abstractmethod
    def change(self, before: Answer, after: Answer) -> float:
        """0 for the same answer."""

    @abstractmethod
    def drawn(self, answer: Answer, fit: Fit, image: Image.Image | None) -> Drawing: ...

    def pairs(self, label: Any, answer: Answer, fit: Fit) -> Iterator[tuple[Key, int]]:
        """Each of an image's labels with the class that the model gives to the same thing."""
        return iter(())

    def name_of(self, number: int) -> str:
        return self.class_names.get(number, str(number))[:40]


def bootstrap(difference: Callable[[np.ndarray], np.ndarray], images: int) -> np.ndarray:
    """`difference` gets how often each group of images is drawn, [resamples, groups], and gives [resamples, scores]."""
    groups = min(images, GROUPS)
    weights = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
    differences = difference(weights.astype(np.float32))
    if images < 2:  # one image says nothing of how others fare
        return np.tile([-100.0, 100.0], (differences.shape[1], 1))
    return np.nanquantile(differences, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).T
