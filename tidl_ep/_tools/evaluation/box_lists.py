"""Reads detectors that list their boxes: in one table, beside labels and scores, or beside a score for each class."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, softmax

from ..._data.cameras import Size
from .readings import (
    Boxes,
    Example,
    Outputs,
    Reading,
    are_fractions,
    are_ordered,
    are_probabilities,
    are_whole,
    corners_of,
    matrix,
)

# The width, and the columns of the first corner, the score and the class.
TABLES = {"nx6": (6, 0, 4, 5), "nx6-paddle": (6, 2, 1, 0), "nx7": (7, 1, 6, 5), "nx7-ssd": (7, 3, 2, 1)}
_QUERIES_KEPT = 100


def listed_readings(examples: Sequence[Example]) -> Iterator[Reading]:
    outputs = examples[0].outputs
    widths = {name: array.shape[-1] for name, array in outputs.items() if matrix(array) is not None}
    for name, width in widths.items():
        yield from (_table(layout, name, examples) for layout, columns in TABLES.items() if columns[0] == width)
    candidates = [name for name, width in widths.items() if width in (4, 5) and outputs[name].dtype.kind == "f"]
    for name in [name for name in candidates if re.search("box|det", name, re.I)] or candidates:
        yield from _beside_vectors(name, examples)
        others = [other for other in widths if other != name and _same_rows(name, other, widths[other], examples)]
        others.sort(key=lambda other: not re.search("logit|score|class|conf|label|prob", other, re.I))
        if others and widths[name] == 4:
            yield from _beside_matrix(name, others[0], examples)


def prototxt_rows(outputs: Outputs, in_float: Outputs) -> Boxes | None:
    """The final boxes, if a prototxt has put them in the place of an output that lists raw candidates in float."""
    for name, array in outputs.items():
        if array.shape[-1:] == (6,) and name in in_float and in_float[name].ndim > 1 and in_float[name].shape[-1] != 6:
            rows = _rows(outputs, name)
            return Boxes(rows[:, :4], rows[:, 4], _classes(rows[:, 5])).where(rows[:, 5] >= 0)
    return None


def _rows(outputs: Outputs, name: str) -> np.ndarray:
    return outputs[name].reshape(-1, outputs[name].shape[-1]).astype(np.float64)


def _all_rows(examples: Sequence[Example], name: str) -> np.ndarray:
    return np.vstack([_rows(outputs, name) for outputs, _ in examples])


def _same_rows(boxes: str, other: str, width: int, examples: Sequence[Example]) -> bool:
    return all(outputs[other].size == width * len(_rows(outputs, boxes)) for outputs, _ in examples)


def _classes(values: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(values).clip(-1, 1e9)).astype(np.int64)


def _table(layout: str, name: str, examples: Sequence[Example]) -> Reading:
    _, first, score, label = TABLES[layout]
    seen = _all_rows(examples, name)
    corners = seen[seen[:, score] > 0, first : first + 4]
    fractions = are_fractions(corners)

    def read(outputs: Outputs, size: Size) -> Boxes:
        rows = _rows(outputs, name)
        scaled = rows[:, first : first + 4] * (size * 2 if fractions else 1)
        return Boxes(scaled, rows[:, score], _classes(rows[:, label]))

    likely = are_whole(seen[:, label]) and are_probabilities(seen[:, score].clip(0)) and are_ordered(corners)
    return Reading(layout, "boxes", read, likely=likely and len(corners) > 0, outputs=[name])


def _beside_vectors(name: str, examples: Sequence[Example]) -> Iterator[Reading]:
    first, seen = examples[0].outputs, _all_rows(examples, name)
    others = {other: np.concatenate([x.outputs[other].ravel() for x in examples]) for other in first if other != name}
    vectors = [other for other in others if _same_rows(name, other, 1, examples) and not re.search("num|count", other)]
    counts = [other for other in others if other not in vectors and first[other].size == 1 and are_whole(others[other])]

    def like_labels(other: str) -> tuple[bool, bool, bool]:
        return first[other].dtype.kind in "iu", are_whole(others[other]), "score" not in other.lower()

    vectors.sort(key=like_labels)
    has_scores = seen.shape[1] == 5
    if not vectors or len(vectors) > 2 - has_scores:
        return
    labels = vectors[-1] if has_scores or len(vectors) == 2 else None
    scores = seen[:, 4] if has_scores else others[vectors[0]]
    corners = seen[scores > 0, :4]
    fractions = are_fractions(corners)

    def reading(layout: str, order: list[int], likely: bool) -> Reading:
        def read(outputs: Outputs, size: Size) -> Boxes:
            rows = _rows(outputs, name)
            boxes = Boxes(
                rows[:, order] * (size * 2 if fractions else 1),
                rows[:, 4] if has_scores else outputs[vectors[0]].ravel().astype(np.float64),
                _classes(outputs[labels].ravel() if labels else np.zeros(len(rows))),
            )
            return boxes.where(np.arange(len(rows)) < outputs[counts[0]].item()) if counts else boxes

        likely = likely and are_probabilities(scores.clip(0)) and are_ordered(corners)
        return Reading(layout, "boxes", read, likely=likely, overlaps=labels is None, outputs=[name])

    # TensorFlow's detectors put y first. They give fractions, and a count.
    yield reading("boxes", [0, 1, 2, 3], not (fractions and counts))
    yield reading("boxes-yx", [1, 0, 3, 2], fractions)


def _beside_matrix(name: str, other: str, examples: Sequence[Example]) -> Iterator[Reading]:
    corners, seen = _all_rows(examples, name), _all_rows(examples, other)
    if (width := seen.shape[1]) == 1 or not len(seen):
        return
    are_scores, fractions, ordered = are_probabilities(seen), are_fractions(corners), are_ordered(corners)
    background = int(are_scores and np.allclose(seen.sum(1), 1, atol=0.01))

    def ssd(outputs: Outputs, size: Size) -> Boxes:
        scores = _rows(outputs, other)[:, background:]
        return Boxes(_rows(outputs, name) * (size * 2 if fractions else 1), scores.max(1), scores.argmax(1))

    def detr(outputs: Outputs, size: Size) -> Boxes:
        values = _rows(outputs, other)
        scores = (values if are_scores else softmax(values, axis=1))[:, :-1]
        return Boxes(corners_of(_rows(outputs, name)) * (size * 2), scores.max(1), scores.argmax(1))

    def detr_sigmoid(outputs: Outputs, size: Size) -> Boxes:
        values = _rows(outputs, other).ravel()
        best = np.argsort(-values, kind="stable")[:_QUERIES_KEPT]
        scores = values[best] if are_scores else expit(values[best])
        return Boxes(corners_of(_rows(outputs, name))[best // width] * (size * 2), scores, best % width)

    is_detr = are_probabilities(corners) and not (are_scores and ordered)
    ends_in_nothing = bool((seen.argmax(1) == width - 1).mean() > 0.3 and (seen[:, -1] > 0).mean() > 0.3)
    yield Reading("ssd", "boxes", ssd, width - background, are_scores and ordered, overlaps=True, outputs=[name])
    yield Reading("detr", "boxes", detr, width - 1, is_detr and ends_in_nothing, outputs=[name])
    yield Reading("detr-sigmoid", "boxes", detr_sigmoid, width, is_detr and not ends_in_nothing, outputs=[name])
