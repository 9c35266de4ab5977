"""What every way to read a model's outputs has in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.cameras import Size
from ..._data.labels.matching import Kind
from ..._files import optional_module

Outputs = Mapping[str, np.ndarray]
_MOST_CANDIDATES = 1000
_MOST_BOXES = 300


class Example(NamedTuple):
    """Float's outputs for one image. A few of them show what the outputs mean."""

    outputs: Outputs
    size: Size  # of the picture that the network saw


class Boxes(NamedTuple):
    corners: np.ndarray  # left, top, right, bottom
    scores: np.ndarray
    classes: np.ndarray

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(self.corners[chosen], self.scores[chosen], self.classes[chosen])

    def best(self, least: float, count: int) -> Self:
        """The highest score first."""
        kept = np.flatnonzero((self.scores >= least) & (self.scores > 0) & np.isfinite(self.corners).all(1))
        return self.where(kept[np.argsort(-self.scores[kept], kind="stable")[:count]])


@dataclass(frozen=True)
class Reading:
    """`read` gives a score for each class; planes of scores, or one of classes; or Boxes in the network's pixels."""

    layout: str
    kind: Kind
    read: Callable[[Outputs, Size], Any]
    classes: int | None = None
    likely: bool = True  # whether the values look right, and not only the shapes
    overlaps: bool = False  # whether an object has many boxes, of which one must be chosen
    outputs: Sequence[str] = ()  # those that it reads, where the model may have others that would do


def matrix(array: np.ndarray) -> np.ndarray | None:
    """Without the batch axis, and others of size 1 before the last two."""
    return array.reshape(array.shape[-2:]) if array.ndim >= 2 and set(array.shape[:-2]) <= {1} else None


def are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -1e-3 and values.max(initial=0) <= 1 + 1e-3)


def are_whole(values: np.ndarray) -> bool:
    return bool(np.array_equal(values, np.rint(values)))


def are_ordered(corners: np.ndarray) -> bool:
    return not corners.size or bool((corners[:, 2:] >= corners[:, :2]).all(1).mean() > 0.98)


def are_fractions(coordinates: np.ndarray) -> bool:
    """Of the picture, and not pixels. Weak candidates reach well past its edges."""
    return bool(coordinates.size and np.quantile(np.abs(coordinates), 0.95) <= 2)


def corners_of(centred: np.ndarray) -> np.ndarray:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def sized(corners: np.ndarray) -> np.ndarray:
    """As COCO has them: left, top, width, height."""
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(np.float64)


def coco_module(name: str) -> Any:
    return optional_module(f"pycocotools.{name}", "coco", "scoring boxes")


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over the union, for each pair."""
    if not len(first) or not len(second):
        return np.zeros((len(first), len(second)))
    return coco_module("mask").iou(sized(first), sized(second), [0] * len(second))


def chosen_boxes(boxes: Boxes, least_score: float, most_overlap: float | None) -> Boxes:
    """The best ones, after non-maximum suppression within each class unless `most_overlap` is None."""
    boxes = boxes.best(least_score, _MOST_CANDIDATES)
    kept = np.ones(len(boxes.scores), bool)
    for number in () if most_overlap is None else np.unique(boxes.classes):
        members = np.flatnonzero(boxes.classes == number)
        close = np.triu(overlaps(boxes.corners[members], boxes.corners[members]) > most_overlap, 1)
        for index in np.flatnonzero(close.any(1)):
            if kept[members[index]]:
                kept[members[close[index]]] = False
    return boxes.where(np.flatnonzero(kept)[:_MOST_BOXES])
