"""Non-maximum suppression. Results have a fixed number of rows, of which the unused ones are zero."""

import struct
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from ...onnx_graph import ConversionError, Operand
from ..operation import FLOAT, Operation, require
from .registry import converts

_MAX_ROWS = 1 << 20
_MAX_OPTION_BYTES = 1 << 16


@dataclass(frozen=True)
class _Settings:
    """The options of TFLite_Detection_PostProcess, with what an absent one counts as."""

    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: int = 0
    num_classes: int = 0
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0


def _settings(content: bytes) -> _Settings:
    given: dict[str, Any] = {}
    try:
        stored = flexbuffers.GetRoot(content[-_MAX_OPTION_BYTES:]).AsMap
        if len(stored) > len(content):
            raise ValueError
        keys = [key.AsKey for key in stored.Keys]
        for name, default in asdict(_Settings()).items():
            if name in keys:
                entry = stored.Values[keys.index(name)]
                given[name] = type(default)(entry.AsBool if entry.IsBool else entry.AsFloat)
    except (struct.error, ValueError, TypeError, LookupError, OverflowError) as error:
        raise ConversionError("its options are damaged") from error
    return _Settings(**given)


@converts("TFLite_Detection_PostProcess")
def _post_process(op: Operation) -> list[str]:
    """Boxes as top, left, bottom and right; classes; scores; and the number of detections."""
    settings = _settings(op.operator.custom_options)
    require(op.rank(0) == op.rank(1) == 3, "its boxes and scores must have three axes")
    (batch, anchors, coordinates), columns = op.static_shape(0), op.static_shape(1)[2]
    fits = batch == 1 and coordinates >= 4 and op.shape(1)[:2] == (1, anchors) and op.shape(2) == (anchors, 4)
    require(fits, "its boxes, scores and anchors must be those of one image")
    require(0 < settings.num_classes <= columns <= settings.num_classes + 1, "num_classes does not fit its scores")
    counts = settings.max_detections, settings.max_classes_per_detection, settings.detections_per_class
    require(min(counts) > 0 and max(counts[0] * counts[1], counts[2]) <= _MAX_ROWS, "its counts are out of range")
    require(0 < settings.nms_iou_threshold <= 1, "nms_iou_threshold must be above 0, and at most 1")

    boxes, scores = _decoded(op, settings), op.read(1)
    if columns > settings.num_classes:  # the first is the background
        scores = op.node("Slice", scores, [1], [columns], [2])
    *found, count = (_by_class if settings.use_regular_nms else _by_anchor)(op, settings, boxes, scores)
    rows = settings.max_detections * settings.max_classes_per_detection
    shapes = [1, rows, 4], [1, rows], [1, rows]
    tables = [op.node("Reshape", _filled(op, x, shape[1:]), shape) for x, shape in zip(found, shapes, strict=True)]
    return [*tables, op.cast(count, FLOAT)]


def _decoded(op: Operation, settings: _Settings) -> str:
    def pair(x: str, start: int) -> str:
        return op.node("Slice", x, [start], [start + 2], [-1])

    scales = np.array([settings.y_scale, settings.x_scale, settings.h_scale, settings.w_scale], FLOAT)
    require((scales > 0).all(), "its scales must be positive")
    anchor_centres, anchor_sizes = pair(op.read(2), 0), pair(op.read(2), 2)
    shifts = op.node("Mul", pair(op.read(0), 0), op.node("Div", anchor_sizes, scales[:2]))
    centres = op.node("Add", shifts, anchor_centres)
    growth = op.node("Exp", op.node("Div", pair(op.read(0), 2), scales[2:]))
    halves = op.node("Mul", growth, op.node("Mul", anchor_sizes, 0.5))
    return op.node("Concat", op.node("Sub", centres, halves), op.node("Add", centres, halves), axis=2)


def _survivors(op: Operation, boxes: str, scores: str, most: int, overlap: Operand, least: Operand) -> tuple[str, str]:
    """The class and the box of each, class by class and best first."""
    selected = op.node("NonMaxSuppression", boxes, scores, [most], overlap, least)
    return op.node("Gather", selected, np.int64(1), axis=1), op.node("Gather", selected, np.int64(2), axis=1)


def _thresholds(settings: _Settings) -> tuple[np.ndarray, np.ndarray]:
    """TFLite keeps a score that equals the threshold, and ONNX does not."""
    least = np.array([settings.nms_score_threshold], FLOAT)
    below = np.minimum(np.nextafter(least, -np.inf, dtype=FLOAT), least - np.finfo(FLOAT).tiny)
    return np.array([settings.nms_iou_threshold], FLOAT), below


def _by_class(op: Operation, settings: _Settings, boxes: str, scores: str) -> list[str]:
    by_class = op.node("Transpose", scores, perm=[0, 2, 1])
    classes, anchors = _survivors(op, boxes, by_class, settings.detections_per_class, *_thresholds(settings))
    places = op.node("Add", op.node("Mul", classes, [op.static_shape()[1]]), anchors)
    candidates = op.node("Gather", op.node("Reshape", by_class, [-1]), places)
    count = op.node("Min", op.node("Shape", candidates), [settings.max_detections])
    best, ranking = op.nodes("TopK", 2, candidates, count)
    kept = op.node("Gather", op.node("Squeeze", boxes, [0]), op.node("Gather", anchors, ranking))
    return [kept, op.cast(op.node("Gather", classes, ranking), FLOAT), best, count]


def _by_anchor(op: Operation, settings: _Settings, boxes: str, scores: str) -> list[str]:
    """Each anchor competes with its best score, and then has a row for each of its best classes."""
    each = settings.max_classes_per_detection
    require(each <= settings.num_classes, "max_classes_per_detection exceeds num_classes")
    leading = op.node("Reshape", op.node("ReduceMax", scores, [2], keepdims=0), [1, 1, -1])
    _, anchors = _survivors(op, boxes, leading, settings.max_detections, *_thresholds(settings))
    best, classes = op.nodes("TopK", 2, op.node("Gather", op.node("Squeeze", scores, [0]), anchors), [each])
    kept = op.node("Gather", op.node("Squeeze", boxes, [0]), anchors)
    if each > 1:
        kept = op.node("Reshape", op.node("Tile", kept, [1, each]), [-1, 4])
    classes, best = op.node("Reshape", op.cast(classes, FLOAT), [-1]), op.node("Reshape", best, [-1])
    return [kept, classes, best, op.node("Shape", anchors)]


def _filled(op: Operation, x: str, shape: list[int]) -> str:
    """With rows of zeros behind its own."""
    return op.node("Slice", op.node("Concat", x, np.zeros(shape, op.graph.dtypes[x]), axis=0), [0], shape[:1], [0])


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _suppression(op: Operation) -> list[str]:
    with_scores, (most,) = op.operator.kind.endswith("5"), op.integers(2, 1)
    require(0 < most <= _MAX_ROWS and op.rank(0) == 2 and op.rank(1) == 1, "its inputs are out of range")
    require(not with_scores or not op.constant(5).any(), "soft suppression is not supported")
    boxes, scores = op.node("Unsqueeze", op.read(0), [0]), op.node("Unsqueeze", op.read(1), [0, 1])
    _, kept = _survivors(op, boxes, scores, most, op.read(3), op.read(4))
    lists = [kept, op.node("Gather", op.read(1), kept)] if with_scores else [kept]
    return [*(op.node("Reshape", _filled(op, x, [most]), [most]) for x in lists), op.node("Size", kept)]
