"""Shows the model's own tail one object at a time.

Tails differ in layout, order, padding and thresholds. But if every other candidate is silenced and one object's values
are changed, the numbers that change in the outputs are that object's box, score or label, whatever the form.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper
from scipy.special import expit

from ..calibrate.extracts import Extract
from ..graph.engine import Executable
from ..graph.ir import FLOAT, Graph, Layer, Tensor
from ..read.source import Node
from .anchors import Anchor, tables
from .tail import Detector

SILENT, CONFIDENT = -30.0, 4.0  # logits


@dataclass(frozen=True)
class Object:
    anchor: Anchor
    cell: tuple[int, int]  # column and row
    box: np.ndarray
    logits: Mapping[int, float]  # of the classes that are not silent


def own_tail_of(detector: Detector) -> Extract:
    """Without the roundings of a QDQ model, whose ranges a planted object need not keep to."""

    def only_rounds(node: Node) -> bool:
        origin = node.input().producer if node.known_type == "DequantizeLinear" else node
        return origin in detector.own_tail and origin.known_type == "QuantizeLinear" and not origin.is_folded

    copies = {
        node: [helper.make_node("Identity", [node.input().name], [node.output().name])]
        for node in filter(only_rounds, detector.own_tail)
    }
    return Extract(detector.original, detector.own_tail, detector.outputs, replaced=copies)


class Planter:
    def __init__(self, detector: Detector, tail: Extract, frame: Mapping[str, np.ndarray]) -> None:
        self._tail, self._settings, self._anchors = tail, detector.description.settings, detector.anchors
        self._values = {name: np.array(array) for name, array in frame.items()}
        background = self._settings["background"]
        for anchor in detector.anchors:
            for part in filter(None, (anchor.classes, anchor.objectness)):
                self._values[part.value.name][:, part.indices] = SILENT
            if self._settings["scores"] == "softmax" and background >= 0:
                self._values[anchor.classes.value.name][:, anchor.classes.indices[background]] = 0

    def reports_everywhere(self, label: int) -> bool:
        """Whether the tail gives any score for a class that is all but certain in every cell."""
        values = {name: array.copy() for name, array in self._values.items()}
        rival = (label + 1) % self._settings["classes"]
        for classes in (anchor.classes for anchor in self._anchors):
            values[classes.value.name][:, classes.indices] = SILENT
            values[classes.value.name][:, classes.indices[rival]] = 0
            values[classes.value.name][:, classes.indices[label]] = CONFIDENT
        return any((np.abs(output - expit(CONFIDENT)) < 1e-5).any() for output in self._tail.run(values).values())

    def changes(self, first: Object, second: Object) -> np.ndarray | None:
        """Two rows of the numbers in which the tail's outputs differ, or None if their shapes do."""
        before, after = self._own_outputs(first), self._own_outputs(second)
        if before.shape != after.shape:
            return None
        return np.array([before, after], float)[:, (before != after) & ~np.isnan(before)]

    def decoded(self, found: Object) -> np.ndarray:
        """The engine's row for the object."""
        anchor, values = found.anchor, self._values
        sources = list(dict.fromkeys(anchor.sources))
        offset = found.cell[0] + anchor.head.offset[0], found.cell[1] + anchor.head.offset[1]
        attributes = self._settings | tables([replace(anchor, head=replace(anchor.head, offset=offset))], sources)
        attributes |= {"rows": 1, "score_threshold": 0.0, "unit": np.ones(2, FLOAT)}
        inputs, rows = [Tensor(value.name, (1, 1, 1, None)) for value in sources], Tensor("rows", (1, 1, 6))
        cells = [self._cell(found, value.name, values[value.name]).reshape(1, 1, 1, -1) for value in sources]
        graph = Graph(inputs, [rows], [Layer("detect", "detect", inputs, [rows], attributes)])
        return Executable(graph).run(cells)[0].ravel().astype(float)

    def _own_outputs(self, found: Object) -> np.ndarray:
        place = 0, slice(None), found.cell[1], found.cell[0]
        silent = {value.name: self._values[value.name][place].copy() for value in found.anchor.sources}
        for name in silent:
            self._values[name][place] = self._cell(found, name, self._values[name])
        outputs = np.concatenate(list(self._tail.run(self._values).values()), axis=None, dtype=FLOAT)
        for name, channels in silent.items():
            self._values[name][place] = channels
        return outputs

    @staticmethod
    def _cell(found: Object, name: str, head: np.ndarray) -> np.ndarray:
        """That head's channels at the object's cell, with the object in them."""
        anchor, channels = found.anchor, head[0, :, found.cell[1], found.cell[0]].copy()
        if anchor.box.value.name == name:
            channels[anchor.box.indices] = found.box
        if anchor.objectness and anchor.objectness.value.name == name:
            channels[anchor.objectness.indices] = CONFIDENT
        if anchor.classes.value.name == name:
            channels[[anchor.classes.indices[label] for label in found.logits]] = list(found.logits.values())
        return channels
