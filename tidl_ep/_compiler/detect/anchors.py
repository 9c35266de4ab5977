"""Finds where in the model each anchor's values lie, and settles its size and step in pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..graph.ir import FLOAT, INDEX
from ..lower.ops.detection import BINS
from ..read.forms.halves import HALF_TYPES
from ..read.source import Value
from .description import Description, Head, Name, NotObeyedError, Pair, Size


class Channels(NamedTuple):
    value: Value  # NCHW
    indices: list[int]


@dataclass(frozen=True)
class Anchor:
    head: Head
    size: Size  # in pixels
    step: Pair
    grid: tuple[int, int]  # columns and rows
    variances: tuple[float, ...]
    box: Channels  # x, y, width and height; or the bins of each side
    classes: Channels
    objectness: Channels | None

    @property
    def sources(self) -> list[Value]:
        return [part.value for part in (self.box, self.classes, self.objectness) if part]


def find_anchors(description: Description, values: Mapping[str, Value]) -> list[Anchor]:
    anchors = []
    for head in description.heads:
        boxes, classes = (_head_tensor(name, values) for name in (head.boxes, head.classes))
        if boxes.shape[2:] != classes.shape[2:]:
            raise head.classes.field.error(
                f"'{classes.name}' has the grid {classes.shape[2:]}, but its box_input '{boxes.name}' {boxes.shape[2:]}"
            )
        _check_channels(description, head, boxes, classes)
        anchors += [_anchor(description, head, index, boxes, classes) for index in range(len(head.sizes))]
    return anchors


def tables(anchors: Sequence[Anchor], sources: Sequence[Value]) -> dict[str, Any]:
    """The attributes that csrc/ops/select/anchors.h describes, for a layer with those inputs."""
    channels = []
    for anchor in anchors:
        box, classes, objectness = anchor.box, anchor.classes, anchor.objectness
        step = classes.indices[1] - classes.indices[0] if len(classes.indices) > 1 else 1
        last = (sources.index(objectness.value), objectness.indices[0]) if objectness else (-1, -1)
        sides = box.indices[:: len(box.indices) // 4]
        channels.append(
            [sources.index(box.value), *sides, sources.index(classes.value), classes.indices[0], step, *last]
        )
    priors = [[*anchor.size.pixels, *anchor.step, *anchor.head.offset, *anchor.variances] for anchor in anchors]
    return {"channels": np.array(channels, INDEX), "priors": np.array(priors, FLOAT)}


def _head_tensor(name: Name, values: Mapping[str, Value]) -> Value:
    value = values.get(name.tensor)
    if value is None:
        raise name.field.error(
            f"'{name.tensor}' is no tensor of the model. Name the output of a head's last node; if ONNX Runtime has "
            "merged that node with the next, ORT_DISABLE_ALL keeps it"
        )
    shape = value.known_shape
    if value.dtype in HALF_TYPES:
        raise NotObeyedError(name.field.says(f"'{name.tensor}' is {value.dtype}, and the engine decodes only float32"))
    if value.dtype != FLOAT or value.constant is not None or shape is None or len(shape) != 4:
        raise name.field.error(f"'{name.tensor}' is not a head, which is float32 and NCHW; it has the shape {shape}")
    if not all(shape[1:]):
        raise name.field.error(
            f"'{name.tensor}' has the shape {shape}; declare the height and width of the model's input"
        )
    return value


def _check_channels(description: Description, head: Head, boxes: Value, classes: Value) -> None:
    count, wanted = len(head.sizes), description.settings["classes"]
    extra, width = (5, 0) if description.family == "tidl_yolo" else (0, 4)
    width *= BINS if description.settings["coding"] == "distance_bins" else 1
    found, anchor_field = classes.shape[1] or 0, head.sizes[-1].fields[0]
    if width and boxes.shape[1] != count * width:
        is_anchored = width == 4 and (boxes.shape[1] or 0) % 4 == 0 and found % ((boxes.shape[1] or 0) // 4) == 0
        raise (anchor_field if is_anchored else head.boxes.field).error(
            f"does not fit: {count} anchors need {count * width} channels, and '{boxes.name}' has {boxes.shape[1]}"
        )
    if found == count * (extra + wanted):
        return
    if extra and found % (extra + wanted) == 0:
        raise anchor_field.error(
            f"is given {count} times, but '{classes.name}' has {found // (extra + wanted)} anchors"
        )
    fitting = f", as for {found // count - extra} classes" if found % count == 0 and found // count > extra else ""
    raise description.output_block.field("num_classes").error(
        f"is {wanted}, so {count} anchors need {count * (extra + wanted)} channels, but '{classes.name}' has "
        f"{found}{fitting}"
    )


def _anchor(description: Description, head: Head, index: int, boxes: Value, classes: Value) -> Anchor:
    settings, count, objectness = description.settings, len(head.sizes), None
    if description.family == "tidl_yolo":
        own = _run(index, 5 + settings["classes"])
        box, objectness, labels = own[:4], _logits(boxes, own[4:5]), own[5:]
    else:
        box, labels = (
            _run(index, 4 * BINS if settings["coding"] == "distance_bins" else 4),
            _run(index, settings["classes"]),
        )
        if description.is_interleaved and settings["coding"] == "centre_size":
            box = list(range(index, 4 * count, count))
            labels = list(range(index, len(labels) * count, count)) if settings["scores"] == "softmax" else labels
    order = (1, 0, 3, 2) if description.has_y_first else range(4)
    # RetinaNet's scales say themselves which axis they are for.
    variances = head.variances if head.in_strides else tuple(head.variances[side] for side in order)
    box = [box[side] for side in order] if len(box) == 4 else box

    grid, size, (width, height) = (boxes.shape[3] or 1, boxes.shape[2] or 1), head.sizes[index], description.image
    if head.in_strides:
        size = size._replace(
            pixels=(size.pixels[0] * max(width // grid[0], 1), size.pixels[1] * max(height // grid[1], 1))
        )
    return Anchor(
        head,
        size,
        head.step or (width / grid[0], height / grid[1]),
        grid,
        variances,
        (_logits if settings["coding"] == "yolo_v5" else _part)(boxes, box),
        (_logits if settings["scores"] == "sigmoid" else _part)(classes, labels),
        objectness,
    )


def _run(index: int, length: int) -> list[int]:
    return list(range(index * length, (index + 1) * length))


def _part(value: Value, indices: list[int]) -> Channels:
    """Looks through concatenations, which then need not be computed."""
    node, start = value.producer, 0
    if node and node.known_type == "Concat" and node.attributes["axis"] in (1, -3):
        for part in node.reads:
            if part.constant is not None or not part.known_shape or not all(part.shape[1:]):
                break
            end = start + (part.shape[1] or 0)
            if start <= min(indices) and max(indices) < end:
                return _part(part, [index - start for index in indices])
            start = end
    return Channels(value, indices)


def _logits(value: Value, indices: list[int]) -> Channels:
    """Many exports have the sigmoid before the named tensor, and a second one would make every score pass."""
    part = _part(value, indices)
    node = part.value.producer
    while node and node.known_type in ("QuantizeLinear", "DequantizeLinear", "Identity"):
        node = node.input().producer
    if node and node.known_type == "Concat" and node is not part.value.producer:
        inner = _part(node.output(), part.indices)
        return _logits(*inner) if inner.value is not node.output() else part
    return _part(node.input(), part.indices) if node and node.known_type == "Sigmoid" else part
