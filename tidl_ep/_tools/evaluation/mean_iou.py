"""Mean intersection over union, in the pixels that the network sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from ..._data.images import Fit
from ..._data.labels.masks import IGNORED, read_mask
from ..._data.labels.matching import Key
from ..._files import Error
from ..postprocess import tinted
from .metric import GROUPS, Drawing, Metric, bootstrap

_MOST_CLASSES = 4096


@dataclass
class Areas:
    images: int = 0
    # For each group of images and each class: the pixels that are labelled, that are found, and that are both.
    pixels: np.ndarray = field(default_factory=lambda: np.zeros((3, GROUPS, 0)))


@dataclass
class MeanIoU(Metric[np.ndarray, Areas]):
    """An answer is a class for each pixel, or IGNORED in padding. The mean is over the classes that the truth has."""

    label_map: int | Mapping[Key, int] | None = None

    @property
    def names(self) -> Sequence[str]:
        return ["mIoU"]

    def answer(self, result: np.ndarray, fit: Fit) -> np.ndarray:
        if result.ndim == 3:
            classes = _best_planes(result, fit)
        else:
            numbers = np.rint(np.nan_to_num(result.astype(np.float32))).clip(0, _MOST_CLASSES - 1).astype(np.int16)
            classes = _placed(numbers, (0, 0, *fit.seen), fit.seen)
        return np.where(_placed(np.zeros((1, 1), np.int16), fit.window, fit.seen) == IGNORED, IGNORED, classes)

    def truth(self, label: Path, fit: Fit) -> np.ndarray:
        mask = read_mask(label, self.classes == 2 and self.label_map is None)
        if (
            abs(np.log(mask.shape[1] * fit.image[1] / (mask.shape[0] * fit.image[0]))) > 0.1
            and mask.shape[::-1] != fit.seen
        ):
            sizes = f"{mask.shape[1]}x{mask.shape[0]}, but its image {fit.image[0]}x{fit.image[1]}"
            raise Error(f"the mask {label} is {sizes}; they must cover the same view")
        numbers = _placed(mask, fit.window, fit.seen)
        if self.label_map is not None:
            labels = range(numbers.max() + 1)
            shift = self.label_map
            table = [x + shift if isinstance(shift, int) else shift.get(x, IGNORED) for x in labels]
            numbers = np.maximum([*table, IGNORED], IGNORED)[numbers]
        if numbers.max() >= (count := self.classes or _MOST_CLASSES):
            raise Error(
                f"the mask {label} holds the class {numbers.max()}, but the model's end at {count - 1}; "
                "--label-map says which value is which class, and 255 is ignored"
            )
        return numbers

    def as_truth(self, answer: np.ndarray) -> np.ndarray:
        return answer

    def new_tally(self) -> Areas:
        return Areas()

    def add(self, tally: Areas, truth: np.ndarray, answer: np.ndarray) -> None:
        counted = truth != IGNORED
        wanted, found = truth[counted], answer[counted]
        count = max(tally.pixels.shape[2], 1 + wanted.max(initial=0), 1 + found.max(initial=0))
        if count > tally.pixels.shape[2]:
            tally.pixels = np.pad(tally.pixels, [(0, 0), (0, 0), (0, count - tally.pixels.shape[2])])
        for sums, pixels in zip(tally.pixels, (wanted, found, wanted[wanted == found]), strict=True):
            sums[tally.images % GROUPS] += np.bincount(pixels, minlength=count)
        tally.images += 1

    def scores(self, tally: Areas) -> np.ndarray:
        if not tally.pixels.any():
            raise Error("every pixel of the masks is ignored; check --labels and --label-map")
        return _means(tally, np.ones((1, GROUPS)))[0]

    def intervals(self, before: Areas, after: Areas) -> np.ndarray:
        return bootstrap(lambda weights: _means(after, weights) - _means(before, weights), before.images)

    def change(self, before: np.ndarray, after: np.ndarray) -> float:
        return float(np.mean(before != after))

    def drawn(self, answer: np.ndarray, fit: Fit, image: Image.Image | None) -> Drawing:
        shares = np.bincount(answer[answer != IGNORED]) / max(1, int(np.count_nonzero(answer != IGNORED)))
        largest = [number for number in np.argsort(-shares)[:4].tolist() if shares[number]]
        if image is None:
            image = Image.new("RGB", fit.seen, "grey")
        start, end = np.reshape(fit.window, (2, 2))
        left, top, right, bottom = ((np.array([(0, 0), fit.seen]) - start) * image.size / (end - start)).ravel()
        mask = _placed(answer, (left, top, right, bottom), image.size).clip(0)
        return Drawing(tinted(image, mask), "; ".join(f"{self.name_of(x)} ({shares[x]:.1%})" for x in largest))


def _means(tally: Areas, weights: np.ndarray) -> np.ndarray:
    wanted, found, both = weights @ tally.pixels[:, : weights.shape[1]]
    return (
        100 * (both / np.maximum(wanted + found - both, 1)).sum(1, keepdims=True) / (wanted > 0).sum(1, keepdims=True)
    )


def _best_planes(planes: np.ndarray, fit: Fit) -> np.ndarray:
    """Small planes are enlarged first, one at a time."""
    best, classes = np.full(fit.seen[::-1], -np.inf, np.float32), np.zeros(fit.seen[::-1], np.int16)
    for number, plane in enumerate(planes):
        if plane.shape != best.shape:
            plane = np.asarray(Image.fromarray(plane.astype(np.float32)).resize(fit.seen, Image.Resampling.BILINEAR))
        np.maximum(classes, (plane > best) * np.int16(number), out=classes)
        np.fmax(best, plane, out=best)
    return classes


def _placed(mask: np.ndarray, window: Sequence[float], size: tuple[int, int]) -> np.ndarray:
    """The mask, stretched over a window in a picture of that size. Each pixel takes the nearest."""
    picks = []
    for count, start, end, length in zip(size, window[:2], window[2:], mask.shape[::-1], strict=True):
        index = np.floor((np.arange(count) + 0.5 - start) * length / (end - start)).astype(np.intp)
        picks.append(np.where((index >= 0) & (index < length), index, -1))
    return np.pad(mask, (0, 1), constant_values=IGNORED)[picks[1]][:, picks[0]]
