"""The compiler's survey of the frames, looked up by ONNX tensor."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..calibrate.holdout import survey_frames
from ..calibrate.replay import Replay
from ..calibrate.scenes import hard_scenes
from ..calibrate.statistics import Statistics
from ..calibrate.subgraph import Feed, Subgraph
from ..calibrate.survey import Survey
from ..graph.ir import FLOAT, Layer, Tensor
from ..partition import partition
from ..progress import Progress
from ..quantize.ranges.importance import Importance, weigh_channels
from ..read.source import Group, Node, Value
from .document import Document


class Holder(NamedTuple):
    """Where the lowered graph has a value."""

    tensor: Tensor
    axis: int | None  # the value's axis along which the tensor has its channels


class Study:
    def __init__(self, document: Document, feeds: Sequence[Feed], libraries: Sequence[str], progress: Progress) -> None:
        self.document, graph = document, document.graph
        placement = partition(graph)
        groups = [replace(g, inputs=[value for value in g.inputs if value.constant is None]) for g in placement.groups]
        entering = [*graph.inputs, *(value for group in groups for value in group.inputs)]
        replay = Replay(document.model, graph, (), set(graph.inputs), entering, libraries)

        def scenes(frames: list[Feed]) -> list[Feed]:
            made = []
            for scene in hard_scenes(frames, [value.name for value in graph.inputs]):
                with suppress(Exception):  # ONNX Runtime's errors have no common base. It need not take a made-up frame
                    made.append(replay.run(scene))
            return made

        subgraphs = [Subgraph(group, document.model, fused=False) for group in groups]
        feeds = list(map(replay.run, feeds))
        for number, feed in enumerate(feeds, 1):
            for subgraph in subgraphs:
                if not all(np.isfinite(array).all() for array in subgraph.frame_in(feed)):
                    subgraph.check_frame(
                        subgraph.frame_in(feed), subgraph.float_results(subgraph.frame_in(feed)), number
                    )
        surveys, self.used, self.held_out = survey_frames(subgraphs, feeds, scenes, progress)

        self.parts = [(group, survey) for group, survey in zip(groups, surveys, strict=True) if survey]
        self.refusals: dict[Node, str] = {node: why.reason for node, why in placement.refusals.items()}
        for group, survey in zip(groups, surveys, strict=True):
            self.refusals |= {} if survey else dict.fromkeys(group.nodes, "no frame reached it")
        self.statistics: Statistics = {}
        self.importance: Importance = {}
        self.producers: dict[Tensor, Layer] = {}
        self.holders: dict[Value, Holder] = {}
        for group, survey in self.parts:
            self.statistics |= survey.statistics
            self.importance |= weigh_channels(survey.graph, survey.routes, survey.statistics)
            self.producers |= survey.graph.producers()
            self.holders = holders_in(group, survey) | self.holders

    def is_real(self, value: Value) -> bool:
        """Whether it is data in float32, as opposed to integers, constants and sizes."""
        return value.dtype == FLOAT and value.constant is None and not value.from_shapes

    def reach(self, value: Value) -> float:
        return self.statistics[self.holders[value].tensor].reach


def holders_in(group: Group, survey: Survey) -> dict[Value, Holder]:
    """Of a value's copies in several layouts, the first."""
    named: dict[str | None, Tensor] = {}
    for tensor in survey.graph.tensors():
        named.setdefault(tensor.onnx_name, tensor)
    holders: dict[Value, Holder] = {}
    for value in (*group.inputs, *(value for node in group.nodes for value in node.writes)):
        if value.dtype != FLOAT or value.constant is not None:
            continue
        if own := named.get(value.name):
            holders[value] = Holder(own, own.layout[-1] if own.layout and own.channels else None)
        elif value.producer and (source := next(filter(holders.__contains__, value.producer.reads), None)):
            holders[value] = Holder(holders[source].tensor, _axis_after(value.producer, source, holders[source].axis))
    return holders


def _axis_after(node: Node, source: Value, axis: int | None) -> int | None:
    """For a node that needed no layer."""
    if axis is not None and node.op_type == "Transpose":
        return list(node.attributes.get("perm") or reversed(range(source.rank))).index(axis)
    return axis if node.op_type in ("Identity", "Dropout", "Cast") else None
