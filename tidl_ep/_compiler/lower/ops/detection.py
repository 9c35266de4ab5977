"""The node that stands for a detector's prototxt. No model holds it: _compiler/detect puts it in place of a tail."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...graph.ir import INDEX, Graph, Layer, Tensor, constant, step
from ...graph.layouts import channels_last
from ...read.source import DETECTOR, Node, require
from ..builder import ELEMENT_TYPES, Builder
from ._layers import cast, gather, reshape, slice_axes
from .registry import lowers

BINS = 16  # of each distance, in YOLOv8's boxes


@lowers(DETECTOR[1], domain=DETECTOR[0])
def detection_output(builder: Builder, node: Node) -> None:
    """Stands for a [detector's prototxt](detectors.md#tis-prototxt)."""
    attributes = dict(node.attributes)
    count, columns = attributes.pop("heads"), attributes.pop("columns").tolist()
    heads = [builder.read(value, channels_last(4)) for value in node.reads[:count]]
    rows = builder.layer("detect", heads, (heads[0].shape[0], attributes["rows"], 6), **attributes)
    for value, (first, end) in zip(node.writes, columns, strict=True):
        require(value.dtype in ELEMENT_TYPES, f"'{value.name}' has the type {value.dtype}")
        part = slice_axes(builder, rows, [2], [first], [end])
        part = reshape(builder, part, [-1 if size is None else size for size in value.shape])
        builder.write(value, cast(builder, part, np.dtype(value.dtype)))


def add_stand_ins(graph: Graph) -> None:
    """Adds every candidate's scores and box values as outputs. Unlike the rows, they follow noise smoothly."""
    builder = Builder()
    builder.graph = graph
    for layer in [layer for layer in graph.layers if layer.kind == "detect"]:
        graph.outputs += _stand_ins(builder, layer)


def _stand_ins(builder: Builder, layer: Layer) -> Iterator[Tensor]:
    settings = layer.attributes
    has_bins, classes = settings["coding"] == "distance_bins", np.arange(settings["classes"])
    channels = defaultdict(list)
    for boxes, *sides, scores, first, stride, objects, objectness in settings["channels"].tolist():
        channels["bins" if has_bins else "boxes", boxes].append(np.add.outer(sides, range(BINS)) if has_bins else sides)
        channels[settings["scores"], scores].append(first + stride * classes)
        if objects >= 0:
            channels["objectness", objects].append(objectness)
    for (role, source), indices in channels.items():
        values = gather(builder, layer.inputs[source], constant(np.array(indices, INDEX)), 3)
        if role in ("bins", "softmax"):
            values = builder.layer("softmax", [values], values.shape, axes=[len(values.shape) - 1, len(values.shape)])
        if role == "softmax":
            values = builder.elementwise(step("mul", values, constant(np.float32(classes != settings["background"]))))
        elif role != "bins":  # a function of the boxes too, or the quantizer would look through to the whole head
            values = builder.elementwise(step("neg" if role == "boxes" else "sigmoid", values))
        yield values
