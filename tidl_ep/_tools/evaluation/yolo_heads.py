"""Reads the raw heads of the YOLO family: joined into one matrix, or as a map for each stride."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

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

_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_COCO_CLASSES = 80
_BINS = 16  # of each of YOLOv8's four distances
_ANCHORS = {8: (10, 13, 16, 30, 33, 23), 16: (30, 61, 62, 45, 59, 119), 32: (116, 90, 156, 198, 373, 326)}  # YOLOv5's

_Rows = Callable[[Outputs, Size], np.ndarray]  # one for each candidate


def yolo_readings(examples: Sequence[Example]) -> Iterator[Reading]:
    outputs, size = examples[0]
    for name, array in outputs.items():
        if (values := matrix(array)) is None or min(values.shape) < 5 or array.dtype.kind != "f":
            continue
        if all(other.shape[-2:] != (len(values), 4) for other in outputs.values()):  # or else it holds their scores
            yield from _joined(name, values.shape, examples)
    if levels := _levels(outputs, size):
        yield from _separate(levels, examples)


def _joined(name: str, shape: tuple[int, ...], examples: Sequence[Example]) -> Iterator[Reading]:
    size = examples[0].size
    counts = {len(_cells(size, strides)): strides for strides in _STRIDES}
    is_transposed = shape[0] not in counts and (shape[1] in counts or shape[1] > shape[0])
    count, width = shape[::-1] if is_transposed else shape

    def rows(outputs: Outputs, _: Size) -> np.ndarray:
        values = outputs[name].reshape(outputs[name].shape[-2:])
        return values.T if is_transposed else values

    if any(rows(*example).shape[1] != width for example in examples):
        return
    seen = np.vstack([rows(*example) for example in examples])
    boxes, are_scores = seen[:, :4], are_probabilities(seen[:, 4:])
    is_raw = count in counts and width > 5 and _are_offsets(boxes[:count], _cells(size, counts[count]))
    is_listed = are_whole(seen[:, -1]) and are_ordered(boxes)
    is_decoded = are_scores and not is_raw and not is_listed and boxes[:, 2:].min() >= 0
    has_anchors = count % 3 == 0 and count // 3 in counts
    decoded = partial(_scaled, are_fractions(boxes))
    reading = partial(_reading, rows=rows, squash=not are_scores, names=[name])

    if count in counts and width > 5:
        yield reading("yolox", 4, width - 5, partial(_from_offsets, counts[count]), is_raw)
    if width > 5:
        likely = has_anchors or not (is_transposed or width == 4 + _COCO_CLASSES)
        yield reading("yolov5", 4, width - 5, decoded, is_decoded and likely)
    likely = not has_anchors and (is_transposed or width != 5 + _COCO_CLASSES)
    yield reading("yolov8", 4, width - 4, decoded, is_decoded and likely)


def _separate(levels: dict[int, str], examples: Sequence[Example]) -> Iterator[Reading]:
    strides = tuple(levels)

    def rows(outputs: Outputs, size: Size) -> np.ndarray:
        return np.vstack([_by_cell(outputs[name], size, stride) for stride, name in levels.items()])

    def anchored(outputs: Outputs, size: Size) -> np.ndarray:
        values = rows(outputs, size)
        return values.reshape(3 * len(values), -1)

    seen = rows(*examples[0])
    width, names = seen.shape[1], list(levels.values())
    known = {5 + _COCO_CLASSES: "yolox", 3 * (5 + _COCO_CLASSES): "yolov5", 4 * _BINS + _COCO_CLASSES: "yolov8"}
    usual = "yolov5" if examples[0].outputs[names[0]].ndim == 5 else known.get(width)
    boxes: Callable[[np.ndarray, Size], np.ndarray]
    if width > 5:
        squash, boxes = not are_probabilities(seen[:, 4:]), partial(_from_offsets, strides)
        yield _reading("yolox", 4, width - 5, boxes, usual in (None, "yolox"), rows, squash, names)
    if width > 15 and width % 3 == 0 and _ANCHORS.keys() == set(strides):
        squash = not are_probabilities(seen)
        boxes = partial(_from_anchors, strides, squash)
        yield _reading("yolov5", 4, width // 3 - 5, boxes, usual in (None, "yolov5"), anchored, squash, names)
    if width > 4 * _BINS:
        squash, boxes = not are_probabilities(seen[:, 4 * _BINS :]), partial(_from_distances, strides)
        yield _reading("yolov8", 4 * _BINS, width - 4 * _BINS, boxes, usual in (None, "yolov8"), rows, squash, names)


def _reading(
    layout: str,
    box_columns: int,
    classes: int,
    boxes: Callable[[np.ndarray, Size], np.ndarray],
    likely: bool,
    rows: _Rows,
    squash: bool,
    names: Sequence[str],
) -> Reading:
    """A row is the box, perhaps how sure an object is, and the classes' scores. `squash` is for logits."""

    def read(outputs: Outputs, size: Size) -> Boxes:
        values = rows(outputs, size)
        best = values[:, -classes:].argmax(1)
        factors = np.column_stack([values[:, box_columns:-classes], values[np.arange(len(best)), best - classes]])
        corners = boxes(values[:, :box_columns].astype(np.float64), size)
        return Boxes(corners, (expit(factors) if squash else factors).prod(1), best)

    return Reading(layout, "boxes", read, classes, bool(likely), overlaps=True, outputs=names)


@lru_cache(maxsize=8)
def _cells(size: Size, strides: tuple[int, ...]) -> np.ndarray:
    """The column, row and stride of each."""
    grids = [(np.indices(_grid(size, stride)).reshape(2, -1), stride) for stride in strides]
    return np.vstack([np.column_stack([x, y, np.full(len(x), stride)]) for (y, x), stride in grids])


def _grid(size: Size, stride: int) -> tuple[int, int]:
    return -(-size[1] // stride), -(-size[0] // stride)


def _levels(outputs: Outputs, size: Size) -> dict[int, str]:
    """The output for each stride, if every output is such a map and they are alike."""
    levels = {
        stride: name
        for stride in _STRIDES[-1]
        for name, array in outputs.items()
        if array.ndim in (4, 5) and len(array) == 1 and _grid(size, stride) in (array.shape[2:4], array.shape[1:3])
    }
    widths = {_by_cell(outputs[name], size, stride).shape[1] for stride, name in levels.items()}
    return levels if len(levels) == len(set(levels.values())) == len(outputs) > 1 and len(widths) == 1 else {}


def _by_cell(array: np.ndarray, size: Size, stride: int) -> np.ndarray:
    grid = _grid(size, stride)
    return (np.moveaxis(array[0], 0, 2) if array.shape[2:4] == grid else array).reshape(grid[0] * grid[1], -1)


def _are_offsets(boxes: np.ndarray, cells: np.ndarray) -> bool:
    """Rather than pixels, or fractions of the picture, which would follow their cells across it."""
    return bool(np.abs(boxes).max() < 20 and not np.corrcoef(boxes[:, 0], cells[:, 0] * cells[:, 2])[0, 1] > 0.8)


def _scaled(fractions: bool, boxes: np.ndarray, size: Size) -> np.ndarray:
    return corners_of(boxes) * (size * 2 if fractions else 1)


def _from_offsets(strides: tuple[int, ...], boxes: np.ndarray, size: Size) -> np.ndarray:
    cells = _cells(size, strides)
    return corners_of(np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:])


def _from_anchors(strides: tuple[int, ...], squash: bool, boxes: np.ndarray, size: Size) -> np.ndarray:
    cells = _cells(size, strides)
    anchors = np.reshape([_ANCHORS[stride] for stride in strides], (-1, 3, 2))[np.searchsorted(strides, cells[:, 2])]
    doubled, cells = 2 * (expit(boxes) if squash else boxes), cells.repeat(3, axis=0)
    centres = (doubled[:, :2] - 0.5 + cells[:, :2]) * cells[:, 2:]
    return corners_of(np.hstack([centres, doubled[:, 2:] ** 2 * anchors.reshape(-1, 2)]))


def _from_distances(strides: tuple[int, ...], boxes: np.ndarray, size: Size) -> np.ndarray:
    cells = _cells(size, strides)
    distances, centres = softmax(boxes.reshape(-1, 4, _BINS), axis=2) @ np.arange(_BINS), cells[:, :2] + 0.5
    return np.hstack([centres - distances[:, :2], centres + distances[:, 2:]]) * cells[:, 2:]
