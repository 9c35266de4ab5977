"""COCO's average precision of boxes.

pycocotools matches each image's boxes once. Its sums are done again here with a weight for each image, so that a
resample costs no more matching.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..._data.images import Fit
from ..._data.labels.boxes import Objects
from ..._data.labels.matching import Key
from ..._files import Error
from ..postprocess import LEAST_SCORE, draw_boxes
from .metric import GROUPS, Drawing, Metric, bootstrap
from .readings import Boxes, coco_module, overlaps, sized

_THRESHOLDS = 10  # of overlap, from 0.5 to 0.95
_RECALLS = np.linspace(0, 1, 101)
_WORKING_SET = 1 << 21
# `matched` and `ignored` have a bit for each threshold.
_FOUND = np.dtype([("score", "f4"), ("group", "u2"), ("matched", "u2"), ("ignored", "u2")])


class Truth(NamedTuple):
    boxes: Boxes
    crowds: np.ndarray


@dataclass
class Matches:
    """By class."""

    images: int = 0
    found: defaultdict[int, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    objects: defaultdict[int, np.ndarray] = field(default_factory=lambda: defaultdict(lambda: np.zeros(GROUPS)))


class AveragePrecision(Metric[Boxes, Matches]):
    """An answer is boxes in the image's own pixels."""

    @property
    def names(self) -> Sequence[str]:
        return ["AP", "AP50", "AP75"]

    def answer(self, result: Boxes, fit: Fit) -> Boxes:
        start, end = np.reshape(fit.window, (2, 2))
        corners = (result.corners.reshape(-1, 2, 2) - start) * fit.image / (end - start)
        return result._replace(corners=corners.reshape(-1, 4))

    def truth(self, label: Objects, fit: Fit) -> Truth:
        assert self.numbering is not None
        classes = np.array([self.numbering.classes.get(key, -1) for key in label.keys], np.int64)
        boxes = Boxes(_corners(label, fit), np.ones(len(classes)), classes)
        return Truth(boxes.where(classes >= 0), np.array(label.crowds, bool)[classes >= 0])

    def as_truth(self, answer: Boxes) -> Truth:
        sure = answer.where((answer.scores >= LEAST_SCORE) & (answer.corners[:, 2:] > answer.corners[:, :2]).all(1))
        return Truth(sure, np.zeros(len(sure.scores), bool))

    def new_tally(self) -> Matches:
        return Matches()

    def add(self, tally: Matches, truth: Truth, answer: Boxes) -> None:
        group, bits = tally.images % GROUPS, 1 << np.arange(_THRESHOLDS)
        for number, result in _matched(truth, answer):
            entries = np.zeros(len(result["dtScores"]), _FOUND)
            entries["score"], entries["group"] = result["dtScores"], group
            entries["matched"], entries["ignored"] = bits @ (result["dtMatches"] > 0), bits @ (result["dtIgnore"] > 0)
            tally.found[number] += entries.tobytes()
            if count := np.count_nonzero(result["gtIgnore"] == 0):
                tally.objects[number][group] += count
        tally.images += 1

    def scores(self, tally: Matches) -> np.ndarray:
        if not tally.objects:
            cause = "the labels have no objects" if self.numbering else f"float finds nothing above {LEAST_SCORE}"
            raise Error(f"{cause} in these images, so there is no AP; check the data, the image flags and --layout")
        return _precisions(tally, np.ones((1, GROUPS)))[0]

    def intervals(self, before: Matches, after: Matches) -> np.ndarray:
        return bootstrap(lambda weights: _precisions(after, weights) - _precisions(before, weights), before.images)

    def change(self, before: Boxes, after: Boxes) -> float:
        """The scores that are lost or gained, where a box counts as kept as far as it overlaps its partner."""
        old, new = before.best(LEAST_SCORE / 2, 100), after.best(LEAST_SCORE / 2, 100)
        shared = overlaps(old.corners, new.corners) * np.minimum.outer(old.scores, new.scores)
        shared *= old.classes[:, None] == new.classes
        kept = shared.max(0, initial=0).sum() + shared.max(1, initial=0).sum()
        return round(float(old.scores.sum() + new.scores.sum() - kept), 4)

    def drawn(self, answer: Boxes, fit: Fit, image: Image.Image | None) -> Drawing:
        sure = answer.best(LEAST_SCORE, 100)
        canvas = image.copy() if image else Image.new("RGB", fit.image, "grey")
        corners = sure.corners * np.tile(np.divide(canvas.size, fit.image), 2)
        draw_boxes(canvas, np.column_stack([corners, sure.scores, sure.classes]).clip(-1e6, 1e6), self.name_of)
        counts = zip(*np.unique(sure.classes, return_counts=True), strict=True)
        return Drawing(canvas, "; ".join(f"{count} of {self.name_of(int(x))}" for x, count in counts) or "nothing")

    def pairs(self, label: Objects, answer: Boxes, fit: Fit) -> Iterator[tuple[Key, int]]:
        sure = answer.best(LEAST_SCORE, 100)
        for key, row in zip(label.keys, overlaps(_corners(label, fit), sure.corners), strict=True):
            if row.max(initial=0) > 0.5:
                yield key, int(sure.classes[row.argmax()])


def _corners(label: Objects, fit: Fit) -> np.ndarray:
    return np.reshape(label.corners, (-1, 4)) * np.tile(np.divide(fit.image, label.extent or fit.image), 2)


def _matched(truth: Truth, answer: Boxes) -> Iterator[tuple[int, dict[str, Any]]]:
    """pycocotools' result for each class of one image. Its `evaluate` would print, and try every size of object."""

    def data_set(boxes: Boxes, crowds: np.ndarray) -> Any:
        coco = coco_module("coco").COCO()
        rows = zip(sized(boxes.corners).tolist(), boxes.scores.tolist(), boxes.classes.tolist(), crowds, strict=True)
        for number, (box, score, kind, crowd) in enumerate(rows, 1):
            facts = {"bbox": box, "area": abs(box[2] * box[3]), "score": score, "iscrowd": int(crowd)}
            coco.anns[number] = {"id": number, "image_id": 0, "category_id": kind, **facts}
        coco.imgToAnns[0] = list(coco.anns.values())
        return coco

    classes = sorted({*truth.boxes.classes.tolist(), *answer.classes.tolist()})
    judge = coco_module("cocoeval").COCOeval(iouType="bbox")
    judge.cocoGt, judge.cocoDt = data_set(*truth), data_set(answer, np.zeros(len(answer.scores)))
    judge.params.imgIds, judge.params.catIds = [0], classes
    judge._prepare()
    for number in classes:
        judge.ious[0, number] = judge.computeIoU(0, number)
        yield number, judge.evaluateImg(0, number, judge.params.areaRng[0], judge.params.maxDets[-1])


def _precisions(tally: Matches, weights: np.ndarray) -> np.ndarray:
    """AP, AP50 and AP75, for each row of weights."""
    sums, classes = np.zeros((len(weights), _THRESHOLDS)), np.zeros((len(weights), 1))
    for number, objects in tally.objects.items():
        found = np.frombuffer(bytes(tally.found[number]), _FOUND)
        found = found[np.argsort(-found["score"], kind="stable")]
        wanted = weights @ objects[: weights.shape[1], None]
        classes += wanted > 0
        step = max(1, _WORKING_SET // max(1, len(found)))
        for part in (slice(start, start + step) for start in range(0, len(weights), step)):
            sums[part] += _of_class(found, weights[part], np.maximum(wanted[part], 1))
    return 100 * np.column_stack([sums.mean(1), sums[:, 0], sums[:, 5]]) / classes


def _of_class(found: np.ndarray, weights: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Precision only rises at a hit, so the curve is looked at only there."""
    counts = weights[:, found["group"]]
    so_far, result = counts.cumsum(1), np.zeros((len(weights), _THRESHOLDS))
    for threshold in range(_THRESHOLDS):
        hits = np.flatnonzero((found["matched"] & ~found["ignored"]) >> threshold & 1)
        skipped = np.flatnonzero(found["ignored"] >> threshold & 1)
        right = counts[:, hits].cumsum(1, dtype=np.float64)
        passed_over = np.hstack([np.zeros_like(objects), counts[:, skipped].cumsum(1)])[
            :, np.searchsorted(skipped, hits)
        ]
        precision = right / np.maximum(so_far[:, hits] - passed_over, 1)
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(_RECALLS, right / objects, side="right")
        result[:, threshold] = (best_from_here * np.diff(reached, prepend=0)).sum(1) / len(_RECALLS)
    return result
